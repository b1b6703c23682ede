package shardtest_test

import (
	"errors"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// This is the example of docs/shards.md, from here on.

type rows = map[string][]byte

// tables are what a store keeps beside its positions. Readers see only those that are shown.
type tables struct{ shown, copies map[string]rows }

func (*store) Abilities() span.Abilities { return span.Abilities{Merges: true, Migrates: true} }

func (t tables) apply(e span.Entry) (err error) {
	var replaced []byte // the row that the last delete has removed
	putAt := -1         // the ordinal of that delete's put, if it has one
	for m := range e.Mutations() {
		place, key := t.shown, string(m.Key())
		if m.Copy() != span.NoCopy {
			place = t.copies
		}
		if place[m.Table()] == nil {
			place[m.Table()] = rows{}
		}
		table := place[m.Table()]
		stored := table[key]
		if m.Ordinal() == putAt {
			stored = replaced
		}
		switch {
		case m.Op() == span.OpAlter:
			err = t.alter(e, m)
		case m.Op() == span.OpTruncate:
			clear(table)
		case m.Op() == span.OpDelete:
			if m.Replaced() {
				replaced, putAt = stored, m.Ordinal()+1
			}
			delete(table, key)
		case m.Op() != span.OpPut || m.Key() == nil:
			err = errors.New("this store takes only rows with keys")
		case !m.Partial():
			table[key] = m.Value()
		case stored != nil || m.Copy() == span.NoCopy: // a copy may not have come to the row yet
			table[key], err = shard.MergeRow(stored, m.Value())
		}
		if err != nil {
			return shard.Reject(err)
		}
	}
	return nil
}

func (t tables) alter(e span.Entry, m span.Mutation) error {
	a, err := m.Alteration()
	if err != nil {
		return err
	}
	switch a.Kind {
	case span.ChangeTable:
		after, _ := e.Schema(m)
		convert, err := shard.AlterRow(a, after)
		table := t.shown[a.Before.Table()]
		for key, row := range table {
			if convert != nil && err == nil {
				table[key], err = convert(row)
			}
		}
		delete(t.shown, a.Before.Table())
		t.shown[m.Table()] = table
		return err
	case span.EndCopy:
		t.shown[m.Table()] = t.copies[m.Table()]
	case span.DropTable:
		delete(t.shown, m.Table())
	}
	delete(t.copies, m.Table()) // it has begun anew, ended, or been given up
	return nil
}
