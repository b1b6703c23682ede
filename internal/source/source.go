// Package source appends a PostgreSQL database's changes to the log, once each and in the order of
// their commits.
//
// A source is a producer whose checkpoint is its place in PostgreSQL's WAL. It confirms to its slot
// only places that the log has stored, and after any failure asks the log where to resume.
package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/words"
)

// Config is one item of `sources`.
type Config struct {
	Name string
	URL  pg.URL
	// Slot names both the slot and the publication.
	Slot   string
	Tables []Table
	// Outbox has patterns for the prefixes of the messages to take.
	Outbox []string
}

// TableNames returns the names that the tables have in the log.
func (c *Config) TableNames() (names []string) {
	for _, t := range c.Tables {
		names = append(names, t.Name.String())
	}
	return names
}

// A Table is one to follow, with what places its rows.
type Table struct {
	Name pg.Name
	Placement
}

// A Placement is `shard_by`. The zero Placement hashes the key, or without one means partition 0.
type Placement struct {
	Column     string `json:"column,omitempty"`
	Everywhere bool   `json:"everywhere,omitempty"`
}

// A Source follows one database.
type Source struct {
	Config
	names    []string // of the tables, in the log
	log      *logservice.Writer
	lacking  Lacking
	logger   *slog.Logger
	book     *book
	progress progress
	// retry cuts short the wait for the next try or survey, and hurry has the stream speak to the server.
	retry, hurry notify.Bell
	stop         func()

	mu      sync.Mutex
	changed notify.Cond
	board   board
}

// Lacking is given what PostgreSQL does not send, by table. For each table that
// a target takes without making up for that, it returns a problem that says so.
type Lacking func(ctx context.Context, unsent map[string]pg.Unsent) map[string]error

// Open reads what the log remembers of a source. It is stopped.
func Open(c Config, log *logservice.Writer, lacking Lacking, logger *slog.Logger) (*Source, error) {
	s := &Source{Config: c, names: c.TableNames(), log: log, lacking: lacking, logger: logger.With("source", c.Name), retry: notify.NewBell(), hurry: notify.NewBell(), stop: func() {}}
	s.book, s.board.failure = &book{log: log, name: c.Name, changed: s.announce}, errConnecting
	stored, err := log.Producer(logservice.SourcePrefix + c.Name)
	if err == nil {
		err = s.book.load()
	}
	if err == nil {
		_, err = s.resume(stored)
	}
	return s, err
}

var errConnecting = errors.New("connecting")

// Start has the source run until Stop. Calls of Start, Stop, Recopy and Drop must not overlap.
func (s *Source) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	_ = s.book.load() // as its predecessor has left it; Open has seen that this release can read it
	s.post(func(b *board) { b.failure = errConnecting })
	wg.Go(func() { s.run(ctx) })
	s.stop = func() { cancel(); wg.Wait() }
}

// Stop returns once the source has let go of its connections.
func (s *Source) Stop() { s.stop() }

const (
	minRetry  = 100 * time.Millisecond
	haltRetry = 5 * time.Second
	// A session that lasts this long has worked, so its end begins a new outage.
	workedAfter = 5 * time.Second
)

func (s *Source) run(ctx context.Context) {
	var backoff retry.Backoff
	for {
		began := time.Now()
		s.post(func(b *board) { b.tries++ })
		err := pg.Plain(s.session(ctx))
		if ctx.Err() != nil {
			return
		}
		if h, halted := errors.AsType[halt](err); halted && h.lasting != "" {
			err = errors.Join(err, s.book.write(func(e *edit) { e.Halt = storedHalt{s.URL.String(), h.lasting} }))
		}
		s.post(func(b *board) { b.failure, b.failedTry, b.serverAt, b.copying = err, b.tries, 0, nil })
		if time.Since(began) > workedAfter {
			backoff = retry.Backoff{}
		}
		wait := max(backoff.Next(), minRetry)
		if isHalt(err) {
			wait = haltRetry
		}
		if retry.Sleep(ctx, wait, s.retry) != nil {
			return
		}
	}
}

// A halt is an error that needs a person.
type halt struct {
	error
	// lost means that the stream cannot go on from the checkpoint, so only starting over helps.
	lost bool
	// lasting is the cause of a halt that must be stored, since the server may stop showing it.
	lasting string
}

func isHalt(err error) bool {
	_, ok := errors.AsType[halt](err)
	return ok
}

func haltf(format string, args ...any) error { return halt{error: fmt.Errorf(format, args...)} }

// lostf is for a stream that cannot go on for as long as a cause stands, which each try checks.
func (c *Config) lostf(format string, args ...any) halt {
	return halt{lost: true, error: fmt.Errorf("%s. To start over and copy every table again: logplayer source recopy %s", fmt.Sprintf(format, args...), words.Arg(c.Name))}
}

// brokenf is for a break in the history that the log has followed. It stands until an operator acts.
func (c *Config) brokenf(format string, args ...any) halt {
	h := c.lostf(format, args...)
	h.lasting = fmt.Sprintf(format, args...)
	return h
}

// standingHalt returns what a stored state says must keep the source still, or nil.
func (c *Config) standingHalt(st state) error {
	switch {
	case st.Phase == dropped:
		return halt{lost: true, error: fmt.Errorf("an operator has dropped its slot and publication. Take it out of the config, or start over: "+
			"logplayer source recopy %s", words.Arg(c.Name))}
	case st.Halt.URL == c.URL.String():
		return c.lostf("%s", st.Halt.Cause)
	}
	return nil
}
