package verify

import (
	"context"
	"slices"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// An indexRange is a run of entries that a store applied one after the other.
type indexRange struct{ after, to uint64 }

// A Start says what a store held before the entries that can be replayed.
type Start uint8

// The starts. After any but Empty, a key is known only once the entries decide it.
const (
	Empty Start = iota
	// Trimmed means that the earlier entries are gone.
	Trimmed
	// Moved means that an operator brought the store from another history, or may have moved it.
	Moved
)

// tracePath follows a store back from its index through operators' moves. It returns the ranges of entries that the
// store applied, in order.
func (c *comparison) tracePath(ctx context.Context, base span.Position, moves []*pb.AuditRecord) (path []indexRange, err error) {
	at := c.Index
	// addRange adds the range after  an index, and reports whether the log has all of it.
	addRange := func(after uint64) bool {
		c.Base = min(max(after, base.Index()), at)
		path = slices.Insert(path, 0, indexRange{c.Base, at})
		c.Start = Empty
		if after < base.Index() {
			c.Start = Trimmed
		}
		return c.Start == Empty
	}
	c.Moves = 0
	for _, m := range slices.Backward(moves) {
		from, to := rpc.ToPosition(m.GetFrom()), rpc.ToPosition(m.GetTo())
		unknown := m.GetOutcome() == pb.Outcome_OUTCOME_UNSPECIFIED
		if to.LogID() != base.LogID() || to.Index() > at || !unknown && m.GetOutcome() != pb.Outcome_OUTCOME_DONE {
			continue
		}
		c.Moves++
		if unknown {
			// Whether or not it happened, the store has applied what lies after both its ends.
			if addRange(min(max(from.Index(), to.Index()), at)) {
				c.Start = Moved
			}
			return path, nil
		}
		if !addRange(to.Index()) || m.GetAction() == pb.Action_ACTION_RESEED && to.Index() == 0 || from.IsEmpty() {
			return path, nil
		}
		log, err := c.Log.Describe(ctx, from.Index())
		if err != nil {
			return nil, err
		}
		if log.Check(from, c.Selector.Fingerprint()) != nil {
			c.Start = Moved
			return path, nil
		}
		at = from.Index()
	}
	addRange(0)
	return path, nil
}
