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
}

// Producers lists them all, in no order.
func (s *Service) Producers() []Listed {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed := make([]Listed, 0, len(s.producers))
	for name, p := range s.producers {
		listed = append(listed, Listed{name, p.used, p.stream != nil})
	}
	return listed
}

// ForgetProducer drops the standing of a producer that is not connected.
func (s *Service) ForgetProducer(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.producers[name]; p == nil || p.stream != nil {
		return conflict(fmt.Errorf("producer %q has been opened or forgotten meanwhile", name))
	}
	if err := s.forget(name); err != nil {
		return err
	}
	return s.commit()
}

// Producer returns how far a producer has durably come.
func (s *Service) Producer(name string) (Progress, error) {
	r, err := parseStanding(s.log.Note(producerPrefix + name))
	return r.Progress, err
}

func (s *Service) expireProducers() error {
	now := s.opts.Env.Now()
	if now.Sub(s.opened) < reconnectGrace {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.forget(s.idleUnnamed(now.Add(-unnamedLife))...)
}

// The methods below need mu.

func (s *Service) idleUnnamed(since time.Time) (names []string) {
	for name, p := range s.producers {
		if p.unnamed && p.stream == nil && !p.used.After(since) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// reserve counts more bytes of standings. It lets idle unnamed producers expire early rather than refuse.
func (s *Service) reserve(bytes int) error {
	room := int(min(max(s.opts.MaxBytes/4, minStandingBytes), maxStandingBytes))
	full := func() bool { return bytes > 0 && s.standingBytes+bytes > room }
	if full() {
		if err := s.forget(s.idleUnnamed(s.opts.Env.Now().Add(-reconnectGrace))...); err != nil {
			return err
		}
	}
	if full() {
		return exhausted(fmt.Errorf("the names and checkpoints of the log's %d producers have reached their limit of %s. "+
			"A larger log.max_bytes raises it, up to %s, and this frees the room of one: logplayer producer forget NAME", len(s.producers), limit.Size(room), limit.Size(maxStandingBytes)))
	}
	s.standingBytes += bytes
	return nil
}

func (s *Service) forget(names ...string) error {
	for _, name := range names {
		if _, err := s.note(wal.Note{Key: producerPrefix + name}); err != nil {
			return err
		}
		s.standingBytes -= s.producers[name].size(name)
		delete(s.producers, name)
	}
	return nil
}
