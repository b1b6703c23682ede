package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/pace"
	"github.com/logplayer/logplayer/span"
)

// A session takes no more spans once this many, or this many bytes of them, wait for a commit.
const (
	inboxBytes = pace.MaxWindow / 2
	inboxSpans = 1024
	// PacedSpans takes the place of inboxSpans for a store with an interval.
	PacedSpans = 64 << 10
)

// quietTime is how long no span must arrive for a burst to count as over.
const quietTime = 50 * time.Millisecond

// An Applier lets any number of players deliver to one store.
type Applier struct {
	store    Store
	interval time.Duration
	maxSpans int

	mu        sync.Mutex
	lanes     map[string]*lane // by log name, while it has sessions
	committed notify.Cond
	commits   uint64
}

// A lane lets only one session of a log commit at a time.
type lane struct {
	turn      chan struct{}
	committer Committer // belongs to whoever has the turn
	sessions  map[*Session]bool
}

// New returns an Applier for the store.
func New(store Store) *Applier {
	return &Applier{store: store, maxSpans: inboxSpans, lanes: map[string]*lane{}}
}

// NewPaced is New for a store whose commits are expensive. A session's commits begin at least the interval
// apart, except during a burst of data and at its end.
func NewPaced(store Store, interval time.Duration) *Applier {
	a := New(store)
	a.interval, a.maxSpans = interval, PacedSpans
	return a
}

// A Session is one player's stream of spans. Send and Receive may run side by side.
type Session struct {
	applier *Applier
	lane    *lane
	// Only Receive uses these.
	due     time.Time // of the next commit
	inBurst bool      // the last commit was early

	mu          sync.Mutex
	changed     notify.Cond
	inbox       []span.Span
	bytes       int
	number      uint64 // of the last span sent
	wantsMarker bool
	ended       error
}

// Open starts a session, which must be closed.
func (a *Applier) Open(log string) *Session {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.lanes[log]
	if l == nil {
		l = &lane{turn: make(chan struct{}, 1), committer: Committer{Store: a.store, Log: log}, sessions: map[*Session]bool{}}
		a.lanes[log] = l
	}
	s := &Session{applier: a, lane: l}
	l.sessions[s] = true
	return s
}

// Close ends the session. Receive must not be running.
func (s *Session) Close() {
	a := s.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(s.lane.sessions, s)
	if len(s.lane.sessions) == 0 {
		delete(a.lanes, s.lane.committer.Log)
	}
}

// Send queues a span. It waits while the inbox is full.
func (s *Session) Send(ctx context.Context, number uint64, sp span.Span) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.changed.Wait(ctx, &s.mu, func() bool { return !s.full() }); err != nil {
		return err
	}
	s.inbox, s.number = append(s.inbox, sp), number
	s.bytes += sp.Size()
	s.changed.Broadcast()
	return nil
}

// full needs mu.
func (s *Session) full() bool { return s.bytes >= inboxBytes || len(s.inbox) >= s.applier.maxSpans }

// shouldCommitEarly reports whether enough bytes are waiting to justify an expensive commit. It asks for half of
// the inbox, since the rest fills during the commit. It needs mu.
func (s *Session) shouldCommitEarly() bool { return s.full() || s.bytes >= inboxBytes/2 }

// awaitCommitTime waits until the next commit is due. It needs mu.
func (s *Session) awaitCommitTime(ctx context.Context) error {
	for waiting := true; waiting; {
		wait, number := time.Until(s.due), s.number
		if s.inBurst {
			wait = min(wait, quietTime)
		}
		early, cancel := context.WithTimeout(ctx, wait)
		timedOut := s.changed.Wait(early, &s.mu, s.shouldCommitEarly) != nil
		waiting = timedOut && s.number != number && time.Now().Before(s.due)
		cancel()
	}
	s.due, s.inBurst = time.Now().Add(s.applier.interval), s.shouldCommitEarly()
	return context.Cause(ctx)
}

// End makes Receive return the error, once it has answered what was sent.
func (s *Session) End(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = err
	s.changed.Broadcast()
}

// Receive waits for spans, and commits as one group all that has arrived.
func (s *Session) Receive(ctx context.Context) (connector.Answer, error) {
	s.mu.Lock()
	err := s.changed.Wait(ctx, &s.mu, func() bool { return len(s.inbox) > 0 || s.wantsMarker || s.ended != nil })
	if err == nil && len(s.inbox) > 0 && s.applier.interval > 0 {
		err = s.awaitCommitTime(ctx)
	}
	spans, ended, answer := s.inbox, s.ended, connector.Answer{WantsMarker: s.wantsMarker}
	if len(spans) > 0 {
		answer.Number = s.number
	}
	s.inbox, s.bytes, s.wantsMarker = nil, 0, false
	s.changed.Broadcast()
	s.mu.Unlock()
	switch {
	case err != nil:
		return connector.Answer{}, err
	case len(spans) == 0:
		return answer, ended
	}

	err = s.inTurn(ctx, func(c *Committer) (err error) {
		answer.Position, answer.Rejection, err = c.Commit(ctx, spans)
		return err
	})
	return answer, err
}

func (s *Session) inTurn(ctx context.Context, commit func(*Committer) error) error {
	select {
	case s.lane.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := commit(&s.lane.committer)
	<-s.lane.turn

	a := s.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commits++
	a.committed.Broadcast()
	return err
}

// Move is Committer.Move, in turn with the log's commits.
func (a *Applier) Move(ctx context.Context, log string, move span.Span) error {
	s := a.Open(log)
	defer s.Close()
	return s.inTurn(ctx, func(c *Committer) error { return c.Move(ctx, move) })
}

// Empty is a Move that empties the store too. It returns errors.ErrUnsupported if the store cannot.
func (a *Applier) Empty(ctx context.Context, log string, move span.Span) error {
	store, ok := a.store.(Emptier)
	if !ok {
		return errors.ErrUnsupported
	}
	s := a.Open(log)
	defer s.Close()
	return s.inTurn(ctx, func(*Committer) error { return store.Empty(ctx, log, move) })
}

// Logs returns the names of the logs that are being delivered.
func (a *Applier) Logs() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.lanes))
}

// Prompt asks the log's players for a progress marker, since an idle store would otherwise not
// hear for a minute that the log has moved. It returns after the next commit or a short while.
func (a *Applier) Prompt(ctx context.Context, log string) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.lanes[log]; l != nil {
		for s := range l.sessions {
			s.mu.Lock()
			s.wantsMarker = true
			s.changed.Broadcast()
			s.mu.Unlock()
		}
	}
	commits := a.commits
	_ = a.committed.Wait(ctx, &a.mu, func() bool { return a.commits != commits }) // either way, the caller looks again
}
