// Package adapt gives each store and reader only what it can take. The log has alters, copies for some stores alone,
// partial puts and values in pieces, yet the four basic ops stay the whole contract of a simple shard.
package adapt

import (
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
)

// A Receiver is a store or a reader.
type Receiver struct {
	span.Abilities
	// Repairs means that it may be sent a truncate and puts that nobody has asked for, although it does not migrate.
	Repairs bool
}

// Reader is one that knows only the four basic ops. It has no state that an unasked copy could disturb.
var Reader = Receiver{Repairs: true}

// An Obstacle is an entry that a receiver can neither take nor do without.
type Obstacle struct {
	Index uint64
	// Cause says what the entry has. Prevention, if set, keeps more such entries from coming.
	Cause, Prevention string
}

func (o *Obstacle) Error() string { return o.Cause }

// obstacle returns nil if the receiver can take a mutation, or do without it.
func (r Receiver) obstacle(e span.Entry, m span.Mutation) *Obstacle {
	piece, isPiece := m.Piece()
	switch {
	case r.MirrorsPostgres || isPiece && piece.Optional || m.Copied() && m.Op() != span.OpAlter && !r.Gets(m.Copy()):
	case isPiece:
		return &Obstacle{Index: e.Index(), Cause: fmt.Sprintf("a row of %s is too large for an entry, and only a PostgreSQL target takes it in pieces", m.Table())}
	case m.Partial() && !r.Merges:
		return &Obstacle{
			Index:      e.Index(),
			Cause:      fmt.Sprintf("an update of %s leaves out a large value that did not change, and there is nothing here to merge it", m.Table()),
			Prevention: "Give the source's table REPLICA IDENTITY FULL",
		}
	case m.Op() == span.OpAlter && r.Migrates:
		if a, _ := m.Alteration(); a.Partitions != nil { // the store rejects one that is malformed
			return &Obstacle{Index: e.Index(), Cause: fmt.Sprintf("a partition of %s changed while only PostgreSQL targets took the table", m.Table())}
		}
	}
	return nil
}

// Span returns what the receiver is to get of a span. If it cannot take an entry, the span ends before that.
func (r Receiver) Span(s span.Span) (span.Span, *Obstacle) {
	if !s.Extended() {
		return s, nil
	}
	changes := false
	for e := range s.Entries() {
		if !e.Extended() {
			continue
		}
		for m := range e.Mutations() {
			if obstacle := r.obstacle(e, m); obstacle != nil {
				head, _ := s.Cut(e.Index() - 1)
				head, _ = r.Span(head)
				return head, obstacle
			}
			adapted, taken := r.mutation(m)
			changes = changes || !taken || adapted.Copy() != m.Copy()
		}
	}
	if !changes {
		return s, nil
	}
	var b span.Builder
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if adapted, taken := r.mutation(m); taken {
				b.Add(e, adapted)
			}
		}
	}
	return b.Span(s.From(), s.To()), nil
}

// A copy begins with both an alter and a truncate in the log, and a receiver gets only one of them.
func (r Receiver) mutation(m span.Mutation) (adapted span.Mutation, taken bool) {
	_, isPiece := m.Piece()
	switch {
	case !r.Migrates && m.Op() == span.OpAlter, isPiece && !r.MirrorsPostgres:
		return m, false
	case m.Copy() == span.NoCopy:
		return m, true
	case !r.Gets(m.Copy()):
		return m.InCopy(span.NoCopy), !m.Copied()
	}
	return m, !r.Migrates || !m.Copied() || m.Op() != span.OpTruncate
}

// Gets reports whether the receiver is sent a copy.
func (r Receiver) Gets(c span.Copy) bool {
	switch c {
	case span.RepairCopy:
		return r.Migrates || r.Repairs
	case span.FallbackCopy:
		return !r.Migrates && r.Repairs
	case span.PartitionCopy:
		return r.MirrorsPostgres
	}
	return true
}

// ForReader returns the error that ends a read.
func (o *Obstacle) ForReader() error {
	remedy := "Read on from a later entry, or ask for extended entries"
	if o.Prevention != "" {
		remedy = o.Prevention + ", and read on from a later entry. Or ask for extended entries"
	}
	return rpc.Conflict(problem.Errorf("entry %d: %w", o.Index, o).Fix("%s", remedy))
}
