package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A writer is one attempt to apply a span. It has the database's lock.
type writer struct {
	*session
	log      string
	at       progress
	isReseed bool
}

type mutations = iter.Seq2[span.Entry, span.Mutation]

func mutationsOf(s span.Span) mutations {
	return func(yield func(span.Entry, span.Mutation) bool) {
		for e := range s.Entries() {
			for m := range e.Mutations() {
				if !yield(e, m) {
					return
				}
			}
		}
	}
}

// needsDDL includes a reseed's truncate, since the table may have missed migrations.
func needsDDL(s span.Span, m span.Mutation) bool {
	return m.Op() == span.OpAlter || m.Op() == span.OpTruncate && m.SchemaID() != 0 && connector.IsReseed(s)
}

func countEntries(s span.Span) (entries int, hasDDL bool) {
	for e := range s.Entries() {
		entries++
		if !hasDDL && (e.Extended() || connector.IsReseed(s)) {
			for m := range e.Mutations() {
				hasDDL = hasDDL || needsDDL(s, m)
			}
		}
	}
	return entries, hasDDL
}

// applyInSteps applies a span of one entry, from where an earlier attempt has stopped.
func (w *writer) applyInSteps(s span.Span) error {
	w.isReseed = connector.IsReseed(s)
	rowsBefore := func(end int) mutations {
		return func(yield func(span.Entry, span.Mutation) bool) {
			for e, m := range mutationsOf(s) {
				if m.Ordinal() >= end || m.Ordinal() >= w.at.next && !yield(e, m) {
					return
				}
			}
		}
	}
	end := 0
	for e, m := range mutationsOf(s) {
		entry := span.NewPosition(s.To().LogID(), e.Timeline(), e.Index(), s.To().Selector())
		if w.at.unfinished != entry {
			w.at.unfinished, w.at.next = entry, 0
		}
		end = m.Ordinal() + 1
		if m.Ordinal() < w.at.next || !needsDDL(s, m) {
			continue
		}
		if err := w.writeRows(rowsBefore(m.Ordinal())); err != nil {
			return err
		}
		if err := w.commit(progress{w.at.position, entry, m.Ordinal()}); err != nil {
			return err
		}
		clear(w.tables)
		if err := w.alter(e, m); err != nil {
			return err
		}
		if err := w.commit(progress{w.at.position, entry, end}); err != nil {
			return err
		}
	}
	if err := w.writeRows(rowsBefore(end)); err != nil {
		return err
	}
	return w.commit(progress{position: s.To()})
}

// maxHeld bounds the statements that wait in batches. The more they hold, the more changes of one key they leave out.
const maxHeld = 8 << 20

// writeRows writes mutations that need no DDL, and does not commit them.
func (w *writer) writeRows(all mutations) error {
	if err := w.openTables(all); err != nil {
		return err
	}
	s := w.startSender()
	err := w.sendRows(s, all)
	return cmp.Or(s.stop(), err) // the sender's error is that of an earlier row
}

// sendRows gathers each table's changes in a batch. A batch grows while the server is busy, and does not keep it waiting.
func (w *writer) sendRows(s *sender, all mutations) error {
	var batches []*batch
	flush := func() error {
		for _, b := range batches {
			if err := b.flush(); err != nil {
				return err
			}
		}
		batches = nil
		return nil
	}
	defer w.rows.Reset()
	byName, held := map[string]*batch{}, 0
	var last tableID
	var t *table
	var b *batch
	for e, m := range all {
		if id := w.idOf(m); t == nil || id != last {
			last, t = id, w.tables[id]
			b = byName[t.name]
		}
		if held > maxHeld && (b == nil || !b.replaced.Replaced()) || b != nil && b.table != t {
			if err := flush(); err != nil {
				return err
			}
			clear(byName)
			b, held = nil, 0
		}
		if b == nil {
			b = &batch{writer: w, table: t, sender: s}
			byName[t.name], batches = b, append(batches, b)
		}
		w.rows.Reset()
		err := b.add(e, m)
		if err == nil && len(b.text) > packetSize && s.isIdle() {
			err = b.sendChanges()
		}
		if err != nil {
			return aboutTable(t.shown, err)
		}
		const overhead = 100
		held += len(m.Key()) + len(m.Value()) + overhead
	}
	return flush()
}

// describeEvery is how soon a new trigger is noticed.
const describeEvery = 10 * time.Second

// openTables comes before the first row, since making a table commits. When it returns, the transaction has each
// table open, so nobody can alter one, and each is as it was described.
func (w *writer) openTables(all mutations) error {
	schemas := map[tableID]span.Schema{}
	var ids []tableID
	var last tableID
	for e, m := range all {
		id := w.idOf(m)
		if ids != nil && id == last {
			continue
		}
		last = id
		if _, isListed := schemas[id]; isListed {
			continue
		}
		schema, ok := e.Schema(m)
		if !ok && id.schema != 0 {
			return fmt.Errorf("entry %d came without the schema of table %q", e.Index(), id.name)
		}
		id.name = strings.Clone(id.name) // which does not keep the span
		schemas[id], ids = schema, append(ids, id)
	}
	maps.DeleteFunc(w.tables, func(id tableID, t *table) bool {
		return time.Since(t.described) > describeEvery || id.inCopy && !t.isCopy // another player may have begun a copy
	})
	const tries = 5
	for range tries {
		for _, id := range ids {
			if w.tables[id] != nil {
				continue
			}
			t, err := w.openTable(id, schemas[id])
			if err != nil {
				return err
			}
			w.tables[id] = t
		}
		if err := w.forgetChanged(ids); err != nil {
			return err
		}
		if !slices.ContainsFunc(ids, func(id tableID) bool { return w.tables[id] == nil }) {
			return nil
		}
	}
	return errors.New("its tables keep being altered")
}

func (w *writer) forgetChanged(ids []tableID) error {
	const atOnce = 200
	for some := range slices.Chunk(ids, atOnce) {
		rows, err := w.query(words.Join(some, "; ", func(id tableID) string {
			t := w.tables[id]
			return "SELECT 1 FROM " + t.quoted + " LIMIT 0; SHOW CREATE TABLE " + t.quoted + "; " + w.registeredSQL(t)
		}))
		if isMissing(err) {
			clear(w.tables)
			return nil
		} else if err != nil {
			return err
		}
		for i, id := range some {
			if w.tables[id].state != withoutCounter(rows[2*i][1])+rows[2*i+1][0] {
				delete(w.tables, id)
			}
		}
	}
	return nil
}
