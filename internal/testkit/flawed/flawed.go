// Package flawed is an append-only store in memory that breaks the contract of shard.Store in one
// chosen way. Tests use it to show that the checks for shards are able to fail.
package flawed

import (
	"context"
	"errors"
	"maps"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A Flaw is one mistake.
type Flaw string

// The flaws.
const (
	None           Flaw = "has no flaw"
	IgnoresFrom    Flaw = "ignores from"
	ComparesIndex  Flaw = "compares only the index"
	DataFirst      Flaw = "commits its data and then its position"
	BlindDataFirst Flaw = "commits its data first and ignores its context"
	PositionFirst  Flaw = "commits its position and then its data"
	AcksEarly      Flaw = "acknowledges before it syncs"
	CachesPosition Flaw = "compares with a position in memory"
	OnePosition    Flaw = "keeps one position for all logs"
	SkipsMarkers   Flaw = "does not store a marker"
	KeepsRejected  Flaw = "keeps the start of a rejected span"
	DropsLarge     Flaw = "drops large values"
	EmptiesOneLog  Flaw = "keeps other logs' positions when it is emptied"
)

// A Store is a shard.Store, a shard.Snapshotter and a shard.Emptier. It takes puts and rejects any other op.
type Store struct {
	*Disk
	cached map[string]span.Position
}

// Open returns a store. Several may be open at once.
func (d *Disk) Open() *Store {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Store{d, maps.Clone(d.visible.positions)}
}

func (s *Store) slot(log string) string {
	if s.flaw == OnePosition {
		return ""
	}
	return log
}

// Position implements shard.Store.
func (s *Store) Position(_ context.Context, log string) (span.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.visible.positions[s.slot(log)], nil
}

// Apply nearly implements shard.Store.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	log = s.slot(log)
	if !s.fits(log, sp.From()) {
		return shard.ErrMoved
	}
	rows, bad := s.rows(sp)
	data := func() { s.visible.rows = append(s.visible.rows, rows...) }
	position := func() { s.visible.positions[log], s.cached[log] = sp.To(), sp.To() }
	switch {
	case bad != nil && s.flaw == KeepsRejected:
		return errors.Join(bad, s.commit(ctx, data))
	case bad != nil:
		return bad
	case s.flaw == SkipsMarkers && len(rows) == 0:
		return nil
	case s.flaw == BlindDataFirst && log == "": // as bbolt does with an empty key
		return errors.Join(s.commit(ctx, data), errors.New("key required"))
	case s.flaw == DataFirst, s.flaw == BlindDataFirst:
		return errors.Join(s.commit(ctx, data), s.commit(ctx, position))
	case s.flaw == PositionFirst:
		return errors.Join(s.commit(ctx, position), s.commit(ctx, data))
	}
	return s.commit(ctx, data, position)
}

// Empty nearly implements shard.Emptier.
func (s *Store) Empty(ctx context.Context, log string, move span.Span) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.fits(log, move.From()) {
		return shard.ErrMoved
	}
	return s.commit(ctx, func() {
		s.visible.rows = nil
		if s.flaw != EmptiesOneLog {
			clear(s.visible.positions)
		}
		s.visible.positions[log] = move.To()
	})
}

func (s *Store) fits(log string, from span.Position) bool {
	switch s.flaw {
	case IgnoresFrom:
		return true
	case ComparesIndex:
		return from.Index() == s.visible.positions[log].Index()
	case CachesPosition:
		return from == s.cached[log]
	}
	return from == s.visible.positions[log]
}

// A BadEntry is the index of an entry that was rejected.
type BadEntry uint64

func (BadEntry) Error() string { return "this store takes only puts" }

func (s *Store) rows(sp span.Span) (rows []row, err error) {
	for e := range sp.Entries() {
		for m := range e.Mutations() {
			if m.Op() != span.OpPut {
				return rows, shard.Reject(BadEntry(e.Index()))
			}
			if s.flaw != DropsLarge || len(m.Value()) < 1<<20 {
				rows = append(rows, row{m.Table(), m.Key(), m.Value()})
			}
		}
	}
	return rows, nil
}

// Snapshot implements shard.Snapshotter. A key comes once for each time that it was put.
func (s *Store) Snapshot(_ context.Context, begin func(map[string]span.Position) error, record func(table string, key, value []byte) error) error {
	s.mu.Lock()
	now := s.visible.clone()
	s.mu.Unlock()
	err := begin(now.positions)
	for i := 0; err == nil && i < len(now.rows); i++ {
		err = record(now.rows[i].table, now.rows[i].key, now.rows[i].value)
	}
	return err
}
