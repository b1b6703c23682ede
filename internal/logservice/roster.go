package logservice

import (
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/wal"
)

const (
	// Each segment starts with the standings of all producers, so they may take a quarter of the log's
	// size, within these bounds. A standing counts its name and checkpoint, and standingOverhead.
	minStandingBytes = 256 << 10
	maxStandingBytes = 16 << 20
	standingOverhead = 64

	// An unnamed producer is forgotten once it has had no stream for unnamedLife, but not within
	// reconnectGrace of the log's opening.
	unnamedLife    = 24 * time.Hour
	reconnectGrace = 10 * time.Minute
)

// A Listed producer is one that the log knows.
type Listed struct {
	Name      string
	Used      time.Time
	Connected bool
	// Lost means that the log no longer has its latest entry, so it cannot append until it is forgotten.
	Lost bool
}

// Producers lists them all, in no order.
func (w *Writer) Producers() []Listed {
	w.mu.Lock()
	defer w.mu.Unlock()
	listed := make([]Listed, 0, len(w.producers))
	for name, p := range w.producers {
		listed = append(listed, Listed{name, p.used, p.stream != nil, p.lost})
	}
	return listed
}

// ForgetProducer drops the standing of a producer that is not connected.
func (w *Writer) ForgetProducer(name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.producers[name]; p == nil || p.stream != nil {
		return conflict(fmt.Errorf("producer %q has been opened or forgotten meanwhile", name))
	}
	if err := w.forget(name); err != nil {
		return err
	}
	return w.commit()
}

// Producer returns how far a producer has durably come.
func (w *Writer) Producer(name string) (Progress, error) {
	r, err := parseStanding(w.log.Note(producerPrefix + name))
	return r.Progress, err
}

func (w *Writer) expireProducers() error {
	now := w.env.Now()
	if now.Sub(w.opened) < reconnectGrace {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.forget(w.idleUnnamed(now.Add(-unnamedLife))...)
}

// The methods below need mu.

func (w *Writer) idleUnnamed(since time.Time) (names []string) {
	for name, p := range w.producers {
		if p.unnamed && p.stream == nil && !p.used.After(since) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// reserve counts more bytes of standings. It lets idle unnamed producers expire early rather than refuse.
func (w *Writer) reserve(bytes int) error {
	room := w.standingRoom
	full := func() bool { return bytes > 0 && w.standingBytes+bytes > room }
	if full() {
		if err := w.forget(w.idleUnnamed(w.env.Now().Add(-reconnectGrace))...); err != nil {
			return err
		}
	}
	if full() {
		return exhausted(fmt.Errorf("the names and checkpoints of the log's %d producers have reached their limit of %s. "+
			"A larger log.max_bytes raises it, up to %s, and this frees the room of one: logplayer producer forget NAME", len(w.producers), limit.Size(room), limit.Size(maxStandingBytes)))
	}
	w.standingBytes += bytes
	return nil
}

func (w *Writer) forget(names ...string) error {
	for _, name := range names {
		if _, err := w.note(wal.Note{Key: producerPrefix + name}); err != nil {
			return err
		}
		w.standingBytes -= w.producers[name].size(name)
		delete(w.producers, name)
	}
	return nil
}
