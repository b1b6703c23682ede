// Package otlp takes OpenTelemetry's logs, traces and metrics over gRPC and HTTP, and appends each request as one
// transaction of rows. docs/otlp.md describes the tables and the guarantees.
package otlp

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

const (
	// maxBody bounds a request, both as it is sent and once it is unpacked.
	maxBody = limit.Entry
	// A small request may unpack and decode to much, so only so many are converted at once. One whose transaction is
	// larger than smallTransaction keeps its place until the log has that.
	maxConverters    = 4
	smallTransaction = 64 << 10
)

// A Receiver serves all three signals on both transports.
type Receiver struct {
	log        *server.Server
	gate       *admit.Gate
	converters *semaphore.Weighted
	complete   sync.Map // has the ids of the schemas that are known to have all their signal's columns
}

// New returns a receiver that appends to a daemon's log, within the gate's limits.
func New(log *server.Server, gate *admit.Gate) *Receiver {
	return &Receiver{log: log, gate: gate, converters: semaphore.NewWeighted(maxConverters)}
}

// A request is one export, as it was sent.
type request struct {
	signal      *signal
	body        []byte
	isJSON      bool
	compression formats.Compression
	// converted, if set, is called once the body is no longer needed.
	converted func()
}

// tooLarge returns the error for a request that passes a limit. With no RetryInfo, OTLP's clients do not send it again.
func tooLarge(what string, most int) error {
	return rpc.Exhausted(problem.Errorf("%s over the limit of %s, so nothing was appended", what, limit.Size(most)).
		Fix("Send smaller batches, as with the Collector's send_batch_max_size"))
}

// export returns once a request's rows are durable, perhaps with a warning for its sender. An error has the code
// Unavailable, which has a client keep the data and try again, unless this daemon could never take the request.
func (r *Receiver) export(ctx context.Context, q *request) (warning string, err error) {
	log, err := r.log.Writer(ctx)
	if err != nil {
		return "", err
	}
	if err := r.converters.Acquire(ctx, 1); err != nil {
		return "", rpc.Unavailable(err)
	}
	release := sync.OnceFunc(func() { r.converters.Release(1) })
	defer release()
	b, err := r.convert(ctx, log, q)
	q.body = nil
	if q.converted != nil {
		q.converted()
	}
	if err != nil || b.rows == 0 {
		return b.warning, err
	}
	if b.Size() <= smallTransaction {
		release()
	}
	isRetry := false
	if b.isUnique {
		_, isRetry, err = log.AppendDistinct(ctx, "otlp "+b.id, b.Transaction)
	} else {
		_, _, err = log.AppendOnce(ctx, "", 0, b.Transaction)
	}
	switch {
	case status.Code(err) == codes.InvalidArgument: // it is too large for this log
		return "", rpc.Exhausted(err)
	case err != nil:
		return "", rpc.Unavailable(err)
	case !isRetry:
		log.Count(b.tally, 0)
	}
	return b.warning, nil
}

// A batch is a request's rows, checked against their table.
type batch struct {
	rpc.Transaction
	rows  int
	tally writer.Tally
	// id starts each row's id. If isUnique, it is a digest of the request, and otherwise random.
	id       string
	isUnique bool
	warning  string
}

func (r *Receiver) convert(ctx context.Context, log *writer.Writer, q *request) (b batch, err error) {
	body, err := unpack(q.body, q.compression)
	if err != nil {
		return b, err
	}
	data, err := q.signal.decode(body, q.isJSON)
	if err != nil {
		return b, err
	}
	b.id, b.isUnique = identify(data, body)

	var draft span.Draft
	validator := log.NewValidator()
	defer validator.Close()
	table := q.signal.table.Name
	b.warning, err = eachRow(data, b.id, func(row []byte) error {
		if draft.Len() == 0 {
			if err := r.register(ctx, log, q.signal.table); err != nil {
				return rpc.Unavailable(fmt.Errorf("cannot register table %s: %w", table, err))
			}
		}
		m := span.Put(table, nil, row)
		var err error
		if len(row) <= log.MaxEntry() {
			_, err = validator.Validate(&m)
		}
		switch {
		case errors.Is(err, column.ErrRowTooLarge):
			return rpc.Exhausted(err)
		case err != nil:
			return rpc.Unavailable(problem.Errorf("table %s was registered with columns that do not fit: %w", table, err).
				Fix("To have it registered afresh: logplayer table drop %s --yes", table))
		case draft.SizeWith(m) > log.MaxEntry() || draft.Add(m) != nil: // a put that has been checked can only be too large
			return tooLarge("the rows, each with its resource and scope, are", log.MaxEntry())
		}
		return nil
	})
	b.rows, b.tally = draft.Len(), validator.Tally
	b.Transaction.Transaction = draft.Take(0, false)
	return b, err
}

func unpack(sent []byte, compression formats.Compression) (body []byte, err error) {
	body = sent
	if compression != "" {
		plain, release, err := compression.Decompress(bytes.NewReader(sent), 4*maxBody)
		if err == nil {
			defer release()
			body, err = io.ReadAll(io.LimitReader(plain, maxBody+1))
		}
		if err != nil {
			return nil, rpc.Invalid(err)
		}
	}
	if len(body) > maxBody {
		return nil, tooLarge("unpacked, the request is", maxBody)
	}
	return body, nil
}

// identify returns a request's id, and whether any request with the same bytes must be a retry of it.
func identify(data proto.Message, body []byte) (id string, isUnique bool) {
	var digest [sha256.Size]byte
	isUnique = cannotRecur(data)
	if isUnique {
		digest = sha256.Sum256(body)
	} else {
		_, _ = rand.Read(digest[:]) // which never fails
	}
	return fmt.Sprintf("%x", digest[:16]), isUnique
}

// register makes sure that the log has a signal's table. One that a user has registered stays as it is, with its key and
// its dead letters, and gains the columns that it lacks.
func (r *Receiver) register(ctx context.Context, log *writer.Writer, table record.Table) error {
	if schema, err := log.Table(table.Name); err == nil {
		if _, isComplete := r.complete.Load(schema.ID()); isComplete {
			return nil
		}
		present, err := record.TableOf(schema)
		if err != nil {
			return err
		}
		present.Columns = column.WithMissing(present.Columns, table.Columns)
		table = present
	}
	if r.log.CheckTable != nil {
		if err := r.log.CheckTable(ctx, log, table); err != nil {
			return err
		}
	}
	schema, _, err := log.CreateTable(table)
	if err == nil {
		r.complete.Store(schema.ID(), true)
	}
	return err
}
