package writer

import (
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/wal"
)

// Each segment starts with the states of all producers, so they may take a quarter of the log's
// size, within these bounds. A state counts its name and checkpoint, and producerOverhead.
const (
	MinProducerBytes = 256 << 10
	MaxProducerBytes = 16 << 20
	producerOverhead = 64

	// An unnamed producer is forgotten once it has had no stream for unnamedLife, but not within
	// reconnectGrace of the log's opening.
	unnamedLife    = 24 * time.Hour
	reconnectGrace = 10 * time.Minute
)

// A ProducerInfo describes a producer that the log knows.
type ProducerInfo struct {
	Name      string
	Used      time.Time
	Connected bool
	// Lost means that the log no longer has its latest entry, so it cannot append until it is forgotten.
	Lost bool
}

// Producers lists all that the log knows, in no order.
func (w *Writer) Producers() []ProducerInfo {
	w.mu.Lock()
	defer w.mu.Unlock()
	listed := make([]ProducerInfo, 0, len(w.producers))
	for name, p := range w.producers {
		listed = append(listed, ProducerInfo{name, p.used, w.isConnected(name), p.lost})
	}
	return listed
}

// ForgetProducer drops the state of a producer that is not connected.
func (w *Writer) ForgetProducer(name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.producers[name] == nil || w.isConnected(name) {
		return rpc.Conflict(fmt.Errorf("producer %q has been opened or forgotten meanwhile", name))
	}
	if err := w.forget(name); err != nil {
		return err
	}
	return w.Commit()
}

// Producer returns a producer's latest durable transaction.
func (w *Writer) Producer(name string) (Progress, error) {
	r, err := parseProducerState(w.log.Note(producerPrefix + name))
	return r.Progress, err
}

func (w *Writer) expireProducers() error {
	now := w.env.Now()
	if now.Sub(w.opened) < reconnectGrace {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.forget(w.idle(unnamedLife)...)
}

// The methods below need mu.

func (w *Writer) isConnected(name string) bool {
	return w.producers[name].stream != nil || w.heldSessions[name] > 0
}

// idle returns the sessions whose life is over, and the unnamed producers that have not been used for some time.
func (w *Writer) idle(unnamedFor time.Duration) (names []string) {
	now := w.env.Now()
	for name, p := range w.producers {
		unused := now.Sub(p.used)
		if !w.isConnected(name) && (p.unnamed && unused >= unnamedFor || p.life != 0 && unused >= p.life) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// reserve makes room for the producers' states to grow. It would rather expire idle unnamed producers early than refuse.
func (w *Writer) reserve(bytes int) error {
	err := w.makeRoom(bytes, w.maxProducerBytes)
	if err == nil {
		w.producerBytes += bytes
	}
	return err
}

func (w *Writer) makeRoom(bytes, room int) error {
	full := func() bool { return bytes > 0 && w.producerBytes+bytes > room }
	if full() {
		if err := w.forget(w.idle(reconnectGrace)...); err != nil {
			return err
		}
	}
	if full() {
		return rpc.Exhausted(problem.Errorf("the names and checkpoints of the log's %d producers have reached their limit of %s", len(w.producers), limit.Size(room)).
			Fix("A larger log.max_bytes raises it, up to %s, and this frees the room of one: logplayer producer forget NAME", limit.Size(MaxProducerBytes)))
	}
	return nil
}

func (w *Writer) forget(names ...string) error {
	for _, name := range names {
		if _, err := w.note(wal.Note{Key: producerPrefix + name}); err != nil {
			return err
		}
		w.producerBytes -= w.producers[name].size(name)
		delete(w.producers, name)
	}
	return nil
}
