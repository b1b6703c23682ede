package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// ReadOptions say what to read. The zero value reads all that is in the log now.
type ReadOptions struct {
	// From is the first index to read. 0 means the oldest that the log has.
	From uint64
	// To is the last index to read. 0 means no limit.
	To uint64
	// Follow waits for new entries instead of stopping at the log's present end.
	Follow bool
	// Selector leaves out the mutations that it does not take, and the entries that have no others.
	Selector span.Selector
	// Extended asks for the entries as they are, with alters and partial puts. Without it, every copy of a source's
	// table is a truncate and puts, and a partial put is an error.
	Extended bool
}

var errStopped = errors.New("the caller has stopped reading")

// Read yields entries in order. It never passes over one: if the log is trimmed past the reader,
// or comes back with another history, the last thing that it yields is an error.
func (c *Client) Read(ctx context.Context, opts ReadOptions) iter.Seq2[span.Entry, error] {
	return func(yield func(span.Entry, error) bool) {
		at, to, err := c.locate(ctx, opts)
		if err == nil {
			err = c.persist(ctx, func(on report, connected func()) error {
				if _, err := on.log.Describe(ctx, &pb.DescribeRequest{}); err != nil {
					return rpc.Plain(err)
				}
				connected()
				return read(ctx, on.log, &at, to, opts, yield)
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(span.Entry{}, err)
		}
	}
}

func read(ctx context.Context, log pb.LogClient, at *span.Position, to uint64, opts ReadOptions, yield func(span.Entry, error) bool) error {
	for s, err := range rpc.ReadSpans(ctx, log, *at, follow, []span.Selector{opts.Selector}, opts.Extended) {
		if err != nil {
			return err
		}
		for e := range s.Entries() {
			if e.Index() >= opts.From && e.Index() <= to && !yield(e, nil) {
				return errStopped
			}
		}
		*at = s.To()
		if at.Index() >= to {
			break
		}
	}
	return nil
}

// locate returns where a read starts and ends, or errStopped if it is empty.
func (c *Client) locate(ctx context.Context, opts ReadOptions) (after span.Position, to uint64, err error) {
	d, err := c.describe(ctx, max(opts.From, 1)-1)
	if err != nil {
		return after, 0, err
	}
	switch {
	case opts.From == 0:
		after = d.Base
	case opts.From <= d.Base.Index():
		return after, 0, trimmed(opts.From, d)
	default:
		after = cmp.Or(d.At, d.End)
	}
	to = cmp.Or(opts.To, follow)
	if !opts.Follow {
		to = min(to, d.End.Index())
	}
	if to <= after.Index() {
		return after, 0, errStopped
	}
	return after, to, nil
}

func trimmed(index uint64, d extent) error {
	return fmt.Errorf("entry %d is trimmed: the log now starts at %d", index, d.Base.Index()+1)
}

// follow is the end of a read that goes on as the log grows.
const follow = math.MaxUint64

// An extent is the log's base and end, and the position of an index if that is on it.
type extent struct{ Base, End, At span.Position }

func (c *Client) describe(ctx context.Context, index uint64) (e extent, err error) {
	err = c.persist(ctx, func(on report, _ func()) error {
		d, err := on.log.Describe(ctx, &pb.DescribeRequest{Index: index})
		e = extent{rpc.ToPosition(d.GetBase()), rpc.ToPosition(d.GetEnd()), rpc.ToPosition(d.GetAt())}
		return rpc.Plain(err)
	})
	return e, err
}

// Hold keeps the entries after the index in the log until the hold of that name moves or is
// released, even if appends must wait. Targets' holds have the targets' names. On a Kafka log it keeps
// nothing, since the topic's retention alone decides.
func (c *Client) Hold(ctx context.Context, name string, index uint64) error {
	d, err := c.describe(ctx, index)
	switch {
	case err != nil:
		return err
	case index > d.End.Index():
		return fmt.Errorf("index %d is past the log's end at %d", index, d.End.Index())
	case index < d.Base.Index():
		return trimmed(index+1, d)
	}
	return c.setHold(ctx, &pb.Hold{Name: name, Position: rpc.FromPosition(d.At)})
}

// Release removes a hold, if there is one.
func (c *Client) Release(ctx context.Context, name string) error {
	return c.setHold(ctx, &pb.Hold{Name: name, Release: true})
}

func (c *Client) setHold(ctx context.Context, hold *pb.Hold) error {
	return c.persist(ctx, func(on report, _ func()) error {
		_, err := on.log.SetHolds(ctx, &pb.SetHoldsRequest{Holds: []*pb.Hold{hold}})
		return rpc.Plain(err)
	})
}
