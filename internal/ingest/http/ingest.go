// Package http appends records that are posted in any of the formats of files, for producers that have no gRPC client.
// docs/ingest.md describes its guarantees.
package http

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// Route is the pattern under which to serve a Handler.
const Route = "POST /v1/tables/{table}/records"

// checkpointVersion starts a producer's checkpoint; the SHA-256 of the table and its records
// follows. The number is not that of any checkpoint of `logplayer append`.
const checkpointVersion = 0x81

type handler struct {
	server      *server.Server
	undelivered func(tables ...string) []string
	bodies      bodies
}

// Handler appends each request as one transaction. It refuses cross-origin requests from browsers. Its response
// has a warning if undelivered reports that no target takes the table.
func Handler(log *server.Server, undelivered func(tables ...string) []string) http.Handler {
	return new(http.CrossOriginProtection).Handler(handler{log, undelivered, newBodies()})
}

type response struct {
	Index   uint64 `json:"index,omitzero"`
	Records int    `json:"records,omitzero"`
	Rescued uint64 `json:"rescued,omitzero"`
	Dead    uint64 `json:"dead,omitzero"`
	Retry   bool   `json:"retry,omitzero"`
	Warning string `json:"warning,omitzero"`
	Error   string `json:"error,omitzero"`
}

// A statusError is an error with its HTTP status.
type statusError struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return statusError{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

var errTooLarge = statusError{http.StatusRequestEntityTooLarge,
	problem.Errorf("the records are over the limit of %s for one request", limit.Size(limit.Entry)).Fix("Send them in several")}

var statuses = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.NotFound: http.StatusNotFound, codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted: http.StatusInsufficientStorage, codes.Unavailable: http.StatusServiceUnavailable,
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a, err := h.append(w, r)
	code := http.StatusOK
	if err != nil {
		a = response{Error: words.Error(err)}
		code = cmp.Or(statuses[status.Code(err)], http.StatusInternalServerError)
	}
	if withStatus, ok := errors.AsType[statusError](err); ok {
		code = withStatus.status
	}
	// The server's own write deadline has been running since the headers arrived.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	text, _ := json.Marshal(a) // words.Error gives UTF-8
	_, _ = w.Write(append(text, '\n'))
}

func (h handler) append(w http.ResponseWriter, r *http.Request) (a response, err error) {
	table := r.PathValue("table")
	request, err := parseRequest(r)
	if err != nil {
		return a, err
	}
	log, err := h.server.Writer(r.Context())
	if status.Code(err) == codes.FailedPrecondition { // not a conflict over the producer's number, so it must not be a 409
		return a, statusError{http.StatusMisdirectedRequest, err}
	} else if err != nil {
		return a, err
	}
	schema, err := log.Table(table)
	if err != nil {
		return a, err
	}
	err = h.bodies.withBody(w, r, request, func(body io.Reader, decoded func(size int)) error {
		b, err := read(log, schema, body, request)
		if err != nil {
			return err
		}
		decoded(b.Size())
		a, err = h.commit(r.Context(), log, table, request, b)
		return err
	})
	return a, err
}

func (h handler) commit(ctx context.Context, log *writer.Writer, table string, request request, b batch) (a response, err error) {
	if request.key != "" {
		a.Index, a.Retry, err = log.AppendRequest(ctx, fmt.Sprintf("%q%s", table, request.key), b.Transaction)
	} else {
		a.Index, a.Retry, err = log.AppendOnce(ctx, request.producer, request.number, b.Transaction)
	}
	if err != nil {
		return a, err
	}
	if !a.Retry {
		log.Count(b.tally, 0)
	}
	for _, part := range h.undelivered(table) {
		b.warnings = append(b.warnings, "no target of this daemon takes "+part)
	}
	a.Records, a.Warning = b.records, strings.Join(b.warnings, "; ")
	a.Rescued, a.Dead = b.tally.Totals()
	return a, nil
}

// A batch is the records of a body, checked against their table.
type batch struct {
	rpc.Transaction
	records  int
	tally    writer.Tally
	warnings []string
}

func read(log *writer.Writer, schema span.Schema, body io.Reader, request request) (b batch, err error) {
	table, err := record.TableOf(schema)
	if err != nil {
		return b, err
	}
	records, err := formats.Open(body, request.format, formats.Options{
		Columns: table.Columns, Locale: request.locale, Memory: decoderMemory, MaxPageBytes: decoderMemory,
		Warn: b.warn,
	})
	if err != nil {
		return b, refusal(err)
	}
	defer records.Close()

	var draft span.Draft
	hash, validator := sha256.New(), log.NewValidator()
	defer validator.Close()
	fmt.Fprintf(hash, "%q", table.Name)
	for {
		next, err := records.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		m := span.Put(table.Name, nil, next.Value)
		switch {
		case err != nil:
		case next.Malformed != nil && table.DeadLetters == "":
			err = next.Malformed
		case next.Malformed != nil:
			b.warn("a dead letter: " + words.Error(next.Place.Wrap(next.Malformed)))
			m, err = record.DeadLetter(table.DeadLetters, m, false, next.Place.Wrap(next.Malformed))
		}
		if err == nil {
			_, err = validator.Validate(&m)
		}
		if err != nil {
			return b, refusal(next.Place.Wrap(err))
		}
		if draft.Add(m) != nil { // a put of a registered table can only be too large
			return b, errTooLarge
		}
		hash.Write(next.Value)
		hash.Write([]byte("\n"))
	}
	b.records, b.tally = draft.Len(), validator.Tally
	if b.records == 0 {
		return b, badRequest("the body has no records. Send them as with: curl --data-binary @FILE")
	}
	b.Transaction = rpc.Transaction{Transaction: draft.Take(0, false), Checkpoint: hash.Sum([]byte{checkpointVersion})}
	return b, nil
}

func (b *batch) warn(message string) {
	const most = 3
	if len(b.warnings) < most {
		b.warnings = append(b.warnings, message)
	}
}

// refusal gives an error in reading a body its status.
func refusal(err error) error {
	if _, isLarge := errors.AsType[*http.MaxBytesError](err); isLarge {
		return errTooLarge
	}
	status := http.StatusBadRequest
	if errors.Is(err, formats.ErrTooLarge) {
		status = http.StatusRequestEntityTooLarge
	}
	return statusError{status, fmt.Errorf("%w. Nothing was appended", err)}
}
