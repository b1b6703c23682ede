package writer

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A Session is a producer whose protocol has its own way to tell a retry, such as Kafka's sequence numbers. The log
// keeps what that needs as an opaque state, in the same atomic writes as the session's entries.
type Session struct {
	// Name is among those of all producers. The zero Session keeps no state, so each call appends.
	Name string
	// Life is how long the log keeps the state after its last change, from a second up.
	Life time.Duration
	// IsDisposable lets the log forget it after ten idle minutes, if the room for producers has run out.
	IsDisposable bool
}

// A Step decides on an append from a session's latest state, which is nil if the log has none. It returns the next
// state, or nil for a retry of what the log has already. It runs under the writer's lock, perhaps more than once, and
// must not change the state that it is given.
type Step func(state []byte) (next []byte, err error)

// SessionState returns a session's state as of its latest append, which may not be durable yet, or nil.
func (w *Writer) SessionState(name string) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.producers[name]; p != nil && p.life != 0 {
		return p.Checkpoint
	}
	return nil
}

// AppendInSession queues transactions, which may be none, with the state that the step returns. It waits while the log
// is full. Together they must not be over MaxEntry. Call Sync before any answer, also for a retry, since the first try
// may not be durable yet. The receipt of a retry has no index.
func (w *Writer) AppendInSession(ctx context.Context, s Session, transactions []span.Transaction, step Step) (r Receipt, err error) {
	batch := rpc.Batch{First: 1, Transactions: make([]rpc.Transaction, len(transactions))}
	for i, t := range transactions {
		batch.Transactions[i].Transaction = t
	}
	err = w.space.UntilRoom(ctx, func() error {
		return w.space.WithRoom(batch, func() (err error) {
			r, err = w.appendInSession(s, transactions, step)
			return err
		})
	})
	return r, err
}

func (w *Writer) appendInSession(s Session, transactions []span.Transaction, step Step) (r Receipt, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.intake != accepting {
		return r, errDraining
	}
	if s.Name == "" {
		r.ticket, err = w.append(transactions, func(last uint64) []wal.Note { r.Index = last; return nil })
		return r, err
	}
	p, err := w.session(s.Name)
	if err != nil {
		return r, err
	}
	state, err := step(p.Checkpoint)
	if err != nil {
		return r, err
	}
	if state == nil {
		r.ticket, err = w.note()
		return r, err
	}
	if err := limit.CheckCheckpoint(state); err != nil {
		return r, rpc.Invalid(fmt.Errorf("session %q: %w", s.Name, err))
	}
	growth := len(state) - len(p.Checkpoint)
	if w.producers[s.Name] == nil {
		growth += len(s.Name) + producerOverhead
	}
	p.used = w.env.Now() // or making room for its growth could forget it
	// Clients must not take the room that sources and named producers need to grow.
	if err := w.makeRoom(growth, w.maxProducerBytes/4*3); err != nil {
		return r, err
	}
	next := p.producerState
	next.life, next.unnamed = max(s.Life, time.Second), s.IsDisposable
	return w.advance(s.Name, p, next, transactions, state)
}

// session returns a new producer if the log has none of that name. It needs mu.
func (w *Writer) session(name string) (*producer, error) {
	switch p := w.producers[name]; {
	case p != nil && p.life == 0:
		return nil, rpc.Conflict(fmt.Errorf("another kind of producer has the name %q", name))
	case p != nil && p.lost:
		return nil, p.errLost(name)
	case p != nil:
		return p, nil
	case w.first != "" && w.first != w.name:
		return nil, rpc.Conflict(fmt.Errorf("clients that are to be exactly once belong on the pool's first node, whose log is %q, and this is %q", w.first, w.name))
	}
	if err := limit.CheckName("session", name); err != nil {
		return nil, rpc.Invalid(err)
	}
	return new(producer), nil
}

// EndSession forgets a session's state, if the log has one. That is durable once Sync has returned for the receipt.
func (w *Writer) EndSession(name string) (r Receipt, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.producers[name]; p != nil && p.life != 0 {
		if err := w.forget(name); err != nil {
			return r, err
		}
	}
	r.ticket, err = w.note()
	return r, err
}

// HoldSession counts a session as connected until release is called, so that it is not forgotten meanwhile. The log need
// not have its state yet.
func (w *Writer) HoldSession(name string) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.heldSessions == nil {
		w.heldSessions = map[string]int{}
	}
	w.heldSessions[name]++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.heldSessions[name]--
		if w.heldSessions[name] == 0 {
			delete(w.heldSessions, name)
		}
	}
}
