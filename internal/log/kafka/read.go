package kafka

import (
	"context"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/route"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

const (
	// spanBytes is the size at which a reader stops adding entries to a span.
	spanBytes = 256 << 10
	// maxFailures is how many fetches in a row may fail while the position still passes its check.
	maxFailures = 20
)

// Read implements txlog.Log.
func (l *Log) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		c := cursor{Log: l, at: after.Under(0), to: to}
		var err error
		c.client, err = l.borrowClient()
		if err == nil {
			defer l.returnClient(c.client)
			err = c.check(ctx)
		}
		for filter := route.Filter(selectors); err == nil && c.at.Index() < to; {
			var s span.Span
			s, err = c.next(ctx)
			if err == nil && !yield(filter(s), nil) {
				return
			}
		}
		if ctx.Err() != nil && err != nil {
			yield(span.Span{}, context.Cause(ctx))
		} else if err != nil {
			yield(span.Span{}, l.asUnavailable(err))
		}
	}
}

// A cursor reads through one view at a time, and checks its position under each new one.
type cursor struct {
	*Log
	client *kgo.Client
	view   view
	at     span.Position
	to     uint64
	// records are the committed records after at, up to the index fetched.
	records []*kgo.Record
	fetched uint64
	// checked is a set from which no schema of an entry after at has been collected, or nil.
	checked *span.Schemas
}

func (c *cursor) check(ctx context.Context) error {
	v, d, err := c.describe(ctx, c.at.Index())
	if err != nil {
		return err
	}
	if c.at.IsEmpty() {
		c.at = span.NewPosition(v.logID(), 0, 0, 0)
	}
	c.view, c.records, c.fetched = v, nil, max(c.at.Index(), min(uint64(v.start), c.to)) // any deleted records after it were holes
	switch index := c.at.Index(); {
	case c.at.LogID() != v.logID():
		return fmt.Errorf("%w: it belongs to log %x, and this is log %x", wal.ErrNotOnLog, c.at.LogID(), v.logID())
	case index < d.Base.Index():
		return wal.Trimmed(index, d.Base.Index())
	case index > d.End.Index():
		return fmt.Errorf("%w: index %d is past its end at %d", wal.ErrNotOnLog, index, d.End.Index())
	case c.to != txlog.Follow && c.to > d.End.Index():
		return fmt.Errorf("%w: index %d is past its end at %d", wal.ErrNotOnLog, c.to, d.End.Index())
	case d.Check(c.at, 0) != nil:
		return fmt.Errorf("%w: its entry %d is from another timeline", wal.ErrNotOnLog, index)
	}
	return nil
}

func (c *cursor) next(ctx context.Context) (span.Span, error) {
	for failures := 0; c.fetched == c.at.Index(); {
		records, next, err := c.fetch(ctx)
		if err == nil {
			c.records, c.fetched, failures = records, min(uint64(next), c.to), 0
			continue
		}
		failures++
		if failures > maxFailures || failures > 1 && retry.Sleep(ctx, retryEvery, nil) != nil {
			return span.Span{}, fmt.Errorf("cannot read offset %d: %w", c.at.Index(), err)
		}
		if err := c.check(ctx); err != nil {
			return span.Span{}, err
		}
	}
	return c.buildSpan(ctx)
}

func (c *cursor) fetch(ctx context.Context) (records []*kgo.Record, next int64, err error) {
	offset := int64(c.at.Index())
	if records := c.tail.Load().await(ctx, c.view, offset); records != nil {
		return records, offset + int64(len(records)), nil
	}
	return c.view.fetch(ctx, c.client, offset)
}

// buildSpan makes a span of about spanBytes from the first fetched records, and advances the cursor past it.
func (c *cursor) buildSpan(ctx context.Context) (s span.Span, err error) {
	n, size, end := 0, 0, c.fetched
	for ; n < len(c.records) && uint64(c.records[n].Offset) < end; n++ {
		parsed, _ := partition.Parse(c.records[n]) // the next loop meets an error again
		if parsed.Kind != partition.Entry {
			continue
		}
		if size > 0 && size+len(parsed.Mutations) > spanBytes {
			end = uint64(c.records[n].Offset)
			break
		}
		size += wire.MaxEntryHead + len(parsed.Mutations)
	}
	entries, schemas := wire.Buffer(size), 0
	for _, r := range c.records[:n] {
		parsed, err := partition.Parse(r)
		if err != nil && uint64(r.Offset) == c.at.Index() {
			return s, c.corruptRecord(r.Offset, err)
		} else if err != nil { // what comes before it is still delivered
			end = uint64(r.Offset)
			break
		}
		if parsed.Kind == partition.Entry {
			entries = wire.AppendEntry(entries, uint64(r.Offset)+1, uint64(r.LeaderEpoch), parsed.UnixNano, parsed.Mutations)
		}
		c.records, schemas = c.records[1:], max(schemas, parsed.Schemas)
	}
	to, err := c.position(ctx, c.shared, c.view, end)
	if err != nil {
		return s, err
	}
	s, err = span.Decode(c.at, to, entries)
	if err != nil {
		return s, c.corruptRecord(int64(c.at.Index()), err)
	}
	_, known, err := c.nameAndSchemas(ctx, c.view, schemas)
	if err == nil && schemas > 0 {
		err = c.checkRetained(ctx, known)
	}
	c.bytesRead.Add(uint64(size))
	c.indexesRead.Add(end - c.at.Index())
	c.at = to
	return s.WithSchemas(known), err
}

// checkRetained fails if retention has deleted the cursor's next entry since it was fetched, because a set of schemas
// that was read after that may lack the entry's.
func (c *cursor) checkRetained(ctx context.Context, known span.Schemas) error {
	if c.checked != nil && *c.checked == known {
		return nil
	}
	v, err := c.currentView(ctx, c.URL.Topic)
	if err != nil {
		return err
	}
	if c.at.Index() < uint64(v.start) {
		return wal.Trimmed(c.at.Index(), uint64(v.start))
	}
	c.checked = new(known)
	return nil
}

func (c *cursor) corruptRecord(offset int64, cause error) error {
	return rpc.Plain(status.Errorf(codes.DataLoss,
		"the record at offset %d of topic %s is no entry: %v. To go on after it: logplayer target seek NAME %d",
		offset, c.URL.Topic, cause, offset+1))
}
