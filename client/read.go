package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/logplayer/logplayer/internal/txlog"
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
}

var errStopped = errors.New("the caller has stopped reading")

// Read yields entries in order. It never passes over one: if the log is trimmed past the reader,
// or comes back with another history, the last thing that it yields is an error.
func (c *Client) Read(ctx context.Context, opts ReadOptions) iter.Seq2[span.Entry, error] {
	return func(yield func(span.Entry, error) bool) {
		at, to, err := c.locate(ctx, opts)
		if err == nil {
			err = c.persist(ctx, func(on report, connected func()) error {
				if _, err := on.log.Describe(ctx, 0); err != nil {
					return err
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

func read(ctx context.Context, log txlog.Log, at *span.Position, to uint64, opts ReadOptions, yield func(span.Entry, error) bool) error {
	for s, err := range log.Read(ctx, *at, txlog.Follow, []span.Selector{opts.Selector}) {
		if err != nil {
			return err
		}
		for e := range s.Entries() {
			if e.Index() >= opts.From && e.Index() <= to && !yield(e, nil) {
				return errStopped
			}
		}
		if *at = s.To(); at.Index() >= to {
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
	if to = cmp.Or(opts.To, txlog.Follow); !opts.Follow {
		to = min(to, d.End.Index())
	}
	if to <= after.Index() {
		return after, 0, errStopped
	}
	return after, to, nil
}

func trimmed(index uint64, d txlog.Description) error {
	return fmt.Errorf("entry %d is trimmed: the log now starts at %d", index, d.Base.Index()+1)
}

func (c *Client) describe(ctx context.Context, index uint64) (d txlog.Description, err error) {
	err = c.persist(ctx, func(on report, _ func()) (err error) {
		d, err = on.log.Describe(ctx, index)
		return err
	})
	return d, err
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
	return c.setHold(ctx, txlog.Hold{Name: name, At: d.At})
}

// Release removes a hold, if there is one.
func (c *Client) Release(ctx context.Context, name string) error {
	return c.setHold(ctx, txlog.Hold{Name: name, Release: true})
}

func (c *Client) setHold(ctx context.Context, hold txlog.Hold) error {
	hold.OfReader = true
	return c.persist(ctx, func(on report, _ func()) error { return on.log.SetHolds(ctx, []txlog.Hold{hold}) })
}
