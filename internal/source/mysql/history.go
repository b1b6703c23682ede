package mysql

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
)

// A history tells which rows referred to a parent at the stream's place, although the server has cascaded to them since.
//
// It keeps a view: a snapshot that was taken before that place, and is replaced every second. A row is as the view has it,
// unless the stream has brought a change to it that the view may not have seen. The history keeps those changes.
type history struct {
	// graph is nil if nothing cascades, or while a migration has put it in doubt. It is replaced under the turn.
	graph atomic.Pointer[graph]
	// changed rings when a view is wanted at once.
	changed notify.Bell

	mu sync.Mutex
	// It has all changes to the graph's tables from the offset since on, less those that its views have seen.
	since         connector.Offset
	current, next *view
	// spent are views that are of no more use.
	spent   []*view
	changes []pastChange
	bytes   int
	index   pastIndex
	// keyless is the last id of a change to a table with no key.
	keyless uint64
}

// A view sees all before the offset seen, and nothing from end on.
type view struct {
	conn      *server
	seen, end connector.Offset
	opened    time.Time
}

// A pastChange gives the row with an id its latest values, or with nil deletes it. In a table with no key, each has an
// id of its own, and adds its row or removes an equal one.
type pastChange struct {
	offset  connector.Offset
	id      rowID
	row     sqlrow.Row
	removes bool
	bytes   int
}

type rowID struct {
	table sqlrow.Name
	key   string
}

const (
	viewEvery = time.Second
	// The server keeps old versions of rows for as long as a view is open.
	maxViewAge      = 10 * time.Minute
	maxHistoryBytes = 48 << 20
)

func (h *history) knows(own sqlrow.Name) bool {
	g := h.graph.Load()
	if g == nil {
		return false
	}
	_, isKnown := g.tables[own]
	return isKnown
}

// table returns nil for one that is not in the graph, or whose rows cannot be read.
func (h *history) table(own sqlrow.Name) *graphTable {
	if h.knows(own) {
		if t := h.graph.Load().tables[own]; !t.isUnfit {
			return &t
		}
	}
	return nil
}

// setGraph is given the stream's place. It needs the turn.
func (h *history) setGraph(g *graph, at connector.Offset) {
	if !reflect.DeepEqual(g, h.graph.Load()) {
		h.forget(at - 1)
		h.graph.Store(g)
		h.changed.Ring()
	}
}

// miss says that a table has changes at an offset which are not recorded.
func (h *history) miss(own sqlrow.Name, at connector.Offset) {
	if h.knows(own) {
		h.forget(at)
	}
}

// forget starts anew after the transaction at an offset.
func (h *history) forget(at connector.Offset) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.restart(at)
}

// The methods below need mu.

func (h *history) restart(at connector.Offset) {
	h.since, h.changes, h.bytes, h.index = max(h.since, at+1), nil, 0, pastIndex{}
	h.drop(func(v *view) bool { return v.seen < h.since })
}

func (h *history) drop(isSpent func(*view) bool) {
	for _, v := range []**view{&h.current, &h.next} {
		if *v != nil && isSpent(*v) {
			h.spent, *v = append(h.spent, *v), nil
		}
	}
}

// advance takes the next view into use if the stream has passed it, and forgets the changes that are no longer needed.
func (h *history) advance(at connector.Offset) {
	if h.next != nil && h.next.end <= at {
		h.drop(func(v *view) bool { return v == h.current })
		h.current, h.next = h.next, nil
	}
	oldest := cmp.Or(h.current, h.next)
	if oldest == nil || len(h.changes) == 0 || h.changes[0].offset >= oldest.seen {
		return
	}
	h.changes = slices.DeleteFunc(h.changes, func(c pastChange) bool {
		h.bytes -= c.bytes * count(c.offset < oldest.seen)
		return c.offset < oldest.seen
	})
	h.since, h.index = max(h.since, oldest.seen), pastIndex{}
}

// record keeps a change to a table that has foreign keys.
func (h *history) record(at connector.Offset, c change) {
	if at < h.since || h.graph.Load().tables[c.table.own].foreignKeys == nil {
		return
	}
	add := func(kept pastChange) {
		const overhead = 150
		kept.offset, kept.bytes = at, overhead+len(kept.id.key)
		if kept.row != nil {
			kept.row, kept.bytes = cloneRow(kept.row), kept.bytes+sizeOf(kept.row)
		}
		h.changes, h.bytes = append(h.changes, kept), h.bytes+kept.bytes
	}
	if c.table.shape.Key == nil {
		for _, past := range []pastChange{{row: c.old, removes: true}, {row: c.new}} {
			if past.row != nil {
				h.keyless++
				past.id = rowID{c.table.own, fmt.Sprint(h.keyless)}
				add(past)
			}
		}
	} else {
		if c.old != nil && (c.new == nil || c.table.idOf(c.old) != c.table.idOf(c.new)) {
			add(pastChange{id: c.table.idOf(c.old)})
		}
		if c.new != nil {
			add(pastChange{id: c.table.idOf(c.new), row: c.new})
		}
	}
	if h.bytes > maxHistoryBytes {
		h.restart(at)
	}
}

func (t *table) idOf(row sqlrow.Row) rowID {
	var key []byte
	for _, name := range t.shape.Key {
		key = appendValue(key, row[t.shape.find(name)])
	}
	return rowID{t.own, string(key)}
}

func appendValue(b, value []byte) []byte {
	if value == nil {
		return append(b, '-')
	}
	return append(append(strconv.AppendInt(b, int64(len(value)), 10), ':'), value...)
}

func sizeOf(row sqlrow.Row) (size int) {
	for _, value := range row {
		size += len(value) + 24
	}
	return size
}

func cloneRow(row sqlrow.Row) sqlrow.Row {
	kept, all := make(sqlrow.Row, len(row)), make([]byte, 0, sizeOf(row)-24*len(row))
	for i, value := range row {
		if value != nil {
			all = append(all, value...)
			kept[i] = all[len(all)-len(value) : len(all) : len(all)]
		}
	}
	return kept
}

// keepViews opens a view whenever the last has come into use.
func (s *session) keepViews(ctx context.Context) error {
	h := &s.history
	release := func(isSpent func(*view) bool) (wantsView bool) {
		h.mu.Lock()
		h.advance(s.at.Load().next())
		h.drop(isSpent)
		spent, newest := h.spent, cmp.Or(h.next, h.current)
		wantsView = h.next == nil && h.graph.Load() != nil && (newest == nil || time.Since(newest.opened) >= viewEvery)
		h.spent = nil
		h.mu.Unlock()
		for _, v := range spent {
			s.readers.give(ctx, v.conn)
		}
		return wantsView
	}
	defer release(func(*view) bool { return true })
	for {
		if release(func(v *view) bool { return time.Since(v.opened) > maxViewAge || h.graph.Load() == nil }) {
			if err := s.openView(ctx); err != nil {
				return err
			}
		}
		if err := retry.Sleep(ctx, viewEvery/4, h.changed); err != nil {
			return err
		}
	}
}

func (s *session) openView(ctx context.Context) error {
	conn, err := s.readers.take(ctx)
	if err != nil {
		return err
	}
	e, err := conn.begin(ctx)
	at, h := s.at.Load(), &s.history
	v := &view{conn: conn, seen: at.offset(e.seen), end: at.offset(e.end), opened: time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && e.seen.File != "" && v.seen >= h.since {
		h.next = v
	} else {
		h.spent = append(h.spent, v)
	}
	return err
}
