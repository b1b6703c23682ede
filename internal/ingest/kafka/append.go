package kafka

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/span"
)

// offsetsPerEntry makes a record's offset of its entry's index and its place there. No entry has so many records.
const offsetsPerEntry = 10_000_000

// errOvertaken means that another connection of the producer has appended some of a batch meanwhile.
var errOvertaken = errors.New("the producer has sent the batch again")

// An appending is one batch on its way into the log.
type appending struct {
	*client
	batch
	topic   string
	session writer.Session // zero unless the producer is idempotent
	// latest is the receipt of the request's latest append.
	latest      *writer.Receipt
	isExpanding bool
}

// appendBatch appends those of a batch's records that the log lacks, or none if it refuses one. It returns the offset of
// the first, or -1 for a retry.
func (c *client) appendBatch(ctx context.Context, topic string, partition int32, bytes []byte, latest *writer.Receipt) (offset int64, err error) {
	a := appending{client: c, topic: topic, latest: latest}
	a.batch, err = readBatch(bytes)
	if err != nil {
		return -1, err
	}
	if a.isIdempotent() {
		a.session = sessionOf(a.ProducerID, topic, partition)
		c.conn.Hold(a.session)
	}
	defer func() {
		if a.isExpanding {
			c.expanding.Release(1)
		}
	}()
	for err = errOvertaken; errors.Is(err, errOvertaken); {
		offset, err = a.try(ctx)
	}
	if _, isRefused := errors.AsType[refusal](err); isRefused && a.isIdempotent() {
		if err := a.startSession(ctx); err != nil {
			return -1, err
		}
	}
	return offset, err
}

func (a *appending) try(ctx context.Context) (offset int64, err error) {
	log, done := a.conn.Writer, 0
	if a.isIdempotent() {
		done, err = known(log.SessionState(a.session.Name), a.first(), int(a.NumRecords))
		if err != nil {
			return -1, err
		}
	}
	if done == int(a.NumRecords) { // it is not checked again, since its table may have changed
		_, err := a.append(ctx, nil, func([]byte) ([]byte, error) { return nil, nil })
		return -1, err
	}
	if err := a.converter.Begin(log, a.topic); err != nil {
		return -1, refusalOrFailure(err)
	}
	entries, err := a.convert(ctx, done)
	tally := a.converter.End()
	if err != nil {
		return -1, err
	}
	offset = -1
	for _, e := range entries {
		index, err := a.appendEntry(ctx, e, a.first().after(done))
		if err != nil {
			return -1, err
		}
		if done == 0 {
			offset = int64(index) * offsetsPerEntry
		}
		done += e.records
	}
	log.Count(tally, 0)
	return offset, nil
}

// An entry has all of a batch, unless the log's entries are too small for that.
type entry struct {
	span.Transaction
	records int
}

// drafts has empty ones, so that an idle connection holds no buffer.
var drafts = sync.Pool{New: func() any { return new(span.Draft) }}

// convert passes over the first records.
func (a *appending) convert(ctx context.Context, skip int) (entries []entry, err error) {
	if a.isCompressed() {
		if err := a.expand(ctx); err != nil {
			return nil, err
		}
	}
	plain, err := a.unpack()
	if err != nil {
		return nil, err
	}
	var record kgo.Record
	records, maxEntry, taken := kbin.Reader{Src: plain}, a.conn.Writer.MaxEntry(), 0
	draft := drafts.Get().(*span.Draft)
	cut := func() {
		n := draft.Len()
		entries = append(entries, entry{draft.Take(0, false), n})
	}
	for i := range int(a.NumRecords) {
		if err := a.readRecord(&records, &record); err != nil {
			return nil, err
		} else if i < skip {
			continue
		}
		m, err := a.converter.Mutation(ctx, &record)
		if errors.Is(err, registry.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			return nil, refusal{kerr.InvalidRecord, err, i + 1}
		}
		size := draft.SizeWith(m)
		if size > maxEntry && draft.Len() > 0 {
			cut()
			taken += len(entries[len(entries)-1].Bytes())
			size = draft.SizeWith(m)
		}
		if size > maxEntry {
			return nil, refuse(kerr.MessageTooLarge, "a record is over the limit of %s for an entry of this log", limit.Size(maxEntry))
		} else if taken+size > limit.Entry {
			return nil, errTooLarge
		}
		if taken+size > 2*len(plain)+64<<10 {
			if err := a.expand(ctx); err != nil {
				return nil, err
			}
		}
		if err := draft.Add(m); err != nil {
			return nil, refusal{kerr.InvalidRecord, err, i + 1}
		}
	}
	if len(records.Src) > 0 {
		return nil, errDamaged
	}
	cut()
	drafts.Put(draft)
	return entries, nil
}

// expand waits until the batch may take more memory than the daemon has counted for its request.
func (a *appending) expand(ctx context.Context) (err error) {
	if !a.isExpanding {
		err = a.expanding.Acquire(ctx, 1)
		a.isExpanding = err == nil
	}
	return err
}

// appendEntry appends records that start at a place, if that is still where their session is.
func (a *appending) appendEntry(ctx context.Context, e entry, at place) (index uint64, err error) {
	return a.append(ctx, []span.Transaction{e.Transaction}, func(state []byte) ([]byte, error) {
		if done, err := known(state, at, e.records); err != nil {
			return nil, err
		} else if done > 0 {
			return nil, errOvertaken
		}
		return at.after(e.records).state(), nil
	})
}

// startSession keeps the batches that follow a producer's refused first one from being taken for its start.
func (a *appending) startSession(ctx context.Context) error {
	_, err := a.append(ctx, nil, func(state []byte) ([]byte, error) {
		if state != nil {
			return nil, nil
		}
		return a.first().state(), nil
	})
	return err
}

func (a *appending) append(ctx context.Context, transactions []span.Transaction, step writer.Step) (index uint64, err error) {
	receipt, err := a.conn.Writer.AppendInSession(ctx, a.session, transactions, step)
	if err != nil {
		return 0, refusalOrFailure(err)
	}
	*a.latest = receipt
	return receipt.Index, nil
}

// refusalOrFailure makes a refusal of an error of the log that another try would not get past.
func refusalOrFailure(err error) error {
	if code := status.Code(err); code == codes.FailedPrecondition || code == codes.InvalidArgument {
		return refusal{code: kerr.InvalidRecord, error: err}
	}
	return err
}
