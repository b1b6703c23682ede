package writer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// The log remembers a request's id for RequestLife, while it is among the latest MaxRequests.
const (
	RequestLife = 24 * time.Hour
	MaxRequests = 50_000
)

// A request is a transaction that was appended under an id. Its note has these fields in order, as 8 bytes each.
type request struct {
	index, unixSeconds uint64
	digest             uint64 // of its checkpoint
}

// requests are those that the log remembers, as of the latest append. They need the writer's mu.
type requests struct {
	byNote map[string]request
	notes  []string // their keys, the oldest first
}

func (r *requests) add(note string, added request) {
	if r.byNote == nil {
		r.byNote = map[string]request{}
	}
	r.byNote[note], r.notes = added, append(r.notes, note)
}

func (r *requests) load(note string, value []byte) error {
	var fields [3]uint64
	if n, err := binary.Decode(value, binary.BigEndian, &fields); err != nil || n != len(value) {
		return errors.New("it is not a request")
	}
	r.add(note, request{fields[0], fields[1], fields[2]})
	return nil
}

func (r *requests) sort() {
	slices.SortFunc(r.notes, func(a, b string) int { return cmp.Compare(r.byNote[a].index, r.byNote[b].index) })
}

// removals returns the notes that remove the oldest n.
func (r *requests) removals(n int) (notes []wal.Note) {
	for _, key := range r.notes[:n] {
		notes = append(notes, wal.Note{Key: key})
	}
	return notes
}

func (r *requests) forget(n int) {
	for _, key := range r.notes[:n] {
		delete(r.byNote, key)
	}
	r.notes = r.notes[n:]
}

// AppendRequest is AppendOnce for a client that gives each transaction an id of its own choice, and no number. The id
// is stored with the entry. A call with a known id and the same checkpoint is a retry, and with another it is refused.
func (w *Writer) AppendRequest(ctx context.Context, id string, t rpc.Transaction) (index uint64, retried bool, err error) {
	return w.appendAndSync(ctx, 1, t, func() (Receipt, bool, error) { return w.appendRequest(id, t, false) })
}

// AppendDistinct is AppendRequest on any node of a pool, for a client that cannot choose one. A retry that goes to
// another node is appended there too.
func (w *Writer) AppendDistinct(ctx context.Context, id string, t rpc.Transaction) (index uint64, retried bool, err error) {
	return w.appendAndSync(ctx, 1, t, func() (Receipt, bool, error) { return w.appendRequest(id, t, true) })
}

func (w *Writer) appendRequest(id string, t rpc.Transaction, onAnyNode bool) (r Receipt, retried bool, err error) {
	name, content := sha256.Sum256([]byte(id)), sha256.Sum256(t.Checkpoint)
	key := fmt.Sprintf("%s%x", requestPrefix, name[:16])
	next := request{unixSeconds: uint64(w.env.Now().Unix()), digest: binary.BigEndian.Uint64(content[:])}

	w.mu.Lock()
	defer w.mu.Unlock()
	switch earlier, isKnown := w.requests.byNote[key]; {
	case w.intake != accepting:
		return r, false, errDraining
	case isKnown && earlier.digest != next.digest:
		return r, false, rpc.Conflict(problem.Errorf("its idempotency key was used for other records, in entry %d", earlier.index).
			Fix("Give each request a key of its own"))
	case isKnown:
		r.ticket, err = w.note() // the first try may not be durable yet
		return Receipt{Index: earlier.index, ticket: r.ticket}, true, err
	}
	if !onAnyNode && w.first != "" && w.first != w.name {
		return r, false, rpc.Conflict(fmt.Errorf("requests with an idempotency key belong on the pool's first node, whose log is %q, and this is %q", w.first, w.name))
	}
	// Each segment starts with all notes, so a small log keeps one request for each KiB of its size, or they would fill it.
	excess := max(len(w.requests.notes)+1-min(MaxRequests, max(w.maxProducerBytes/256, 1)), 0)
	r.ticket, err = w.append([]span.Transaction{t.Transaction}, func(last uint64) []wal.Note {
		r.Index, next.index = last, last
		value, _ := binary.Append(nil, binary.BigEndian, [...]uint64{next.index, next.unixSeconds, next.digest}) // numbers always encode
		return append(w.requests.removals(excess), wal.Note{Key: key, Value: value})
	})
	if err == nil {
		w.requests.forget(excess)
		w.requests.add(key, next)
	}
	return r, false, err
}

// expireRequests needs mu.
func (w *Writer) expireRequests() error {
	since := uint64(w.env.Now().Add(-RequestLife).Unix())
	n := slices.IndexFunc(w.requests.notes, func(key string) bool { return w.requests.byNote[key].unixSeconds >= since })
	if n < 0 {
		n = len(w.requests.notes)
	}
	if n == 0 {
		return nil
	}
	if _, err := w.note(w.requests.removals(n)...); err != nil {
		return err
	}
	w.requests.forget(n)
	return nil
}
