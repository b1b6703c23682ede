package source

import (
	"bytes"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/span"
)

// A window remembers the stream's latest changes to a table that is being copied, so that a chunk cannot undo them.
// tla/spec/Copy.tla checks its rules.
//
// A chunk goes into the log once the stream has passed all that its snapshot sees. So each of its rows is either the
// latest, or is behind by some of the changes that the window has.
type window struct {
	keys  map[string]*keyChanges
	bytes int
}

// keyChanges are the changes to one key since its last whole put or delete, or since the window began.
type keyChanges struct {
	// A reset is a change that does not build on the key's row: a whole put, a delete, or a partial put that has moved
	// another row here.
	wasReset, wasMove bool
	resetBy, latest   uint64 // transactions
	overlay           []byte // the partial puts since then, merged
}

const (
	maxWindowBytes = 32 << 20
	keyOverhead    = 100
)

func (c *keyChanges) size(key string) int { return len(key) + len(c.overlay) + keyOverhead }

// record takes a put or a delete. A partial put has moved its row if a delete came just before it.
func (w *window) record(transaction uint64, m span.Mutation, moved bool) (err error) {
	key := string(m.Key())
	c := w.keys[key]
	if c == nil {
		c = new(keyChanges)
		w.keys[key] = c
	} else {
		w.bytes -= c.size(key)
	}
	switch {
	case !m.Partial() || moved:
		*c = keyChanges{wasReset: true, wasMove: m.Partial(), resetBy: transaction}
	case c.overlay == nil:
		c.overlay = bytes.Clone(m.Value())
	default:
		c.overlay, err = kv.Merge(c.overlay, m.Value())
	}
	c.latest = transaction
	w.bytes += c.size(key)
	return err
}

// latest returns a chunk's row as it is now. It reports false if the row must be left out, since the stream has
// brought the key's whole state or it is to be read again.
func (w *window) latest(key, row []byte, sees connector.Visibility) (value []byte, ok bool, err error) {
	switch c := w.keys[string(key)]; {
	case c == nil || sees(c.latest):
		return row, true, nil
	case c.wasReset && !sees(c.resetBy):
		return nil, false, nil
	default:
		value, err = kv.Merge(row, c.overlay)
		return value, true, err
	}
}

// movedSince reports whether a row has moved to a key after a snapshot was taken.
func (w *window) movedSince(key []byte, sees connector.Visibility) bool {
	c := w.keys[string(key)]
	return c != nil && c.wasMove && !sees(c.resetBy)
}

// prune forgets what a snapshot has seen. No chunk that is still to come may have an older one.
func (w *window) prune(sees connector.Visibility) {
	for key, c := range w.keys {
		if sees(c.latest) {
			w.bytes -= c.size(key)
			delete(w.keys, key)
		}
	}
}
