// Package source runs sources. A connector only reads its database, and the runner does what all of them need: it
// batches transactions into entries, stores checkpoints and tables' states, retries, and tells the status.
//
// A source is a producer whose checkpoint is its place in its database. After any failure it asks the log where to
// go on, and it lets the database forget only what the log has made durable. That makes it exactly once.
package source

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// A Runner keeps one source going.
type Runner struct {
	Config
	log      *writer.Writer
	targets  Targets
	logger   *slog.Logger
	store    *stateStore
	progress progress
	changes  atomic.Uint64
	// edits counts the changes to tables' states, which show before they are appended.
	edits atomic.Uint64
	// wake cuts short the wait for the next try or survey. hurry has the source tell how far it has come.
	wake, hurry notify.Bell
	stop        func()

	mu      sync.Mutex
	changed notify.Cond
	status  status
}

// Open reads what the log has stored of a source. The runner is stopped.
func Open(c Config, log *writer.Writer, targets Targets, logger *slog.Logger) (*Runner, error) {
	r := &Runner{
		Config: c, log: log, targets: targets, store: &stateStore{log: log, source: c},
		logger: logger.With("source", c.Name), wake: notify.NewBell(), hurry: notify.NewBell(), stop: func() {},
		status: status{failure: errConnecting, copying: map[string]*copyProgress{}, copyFailures: map[string]copyFailure{}},
	}
	stored, err := log.Producer(writer.SourcePrefix + c.Name)
	if err == nil {
		err = r.store.load()
	}
	if err == nil {
		_, err = r.resume(stored)
	}
	return r, err
}

var errConnecting = errors.New("connecting")

// Start has the source run until Stop. Calls of Start, Stop and the operators' actions must not overlap.
func (r *Runner) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	_ = r.store.load() // as the runner before this one has left it. Open has seen that this release can read it
	r.update(func(s *status) { s.failure = errConnecting })
	loop := retry.Loop{HaltWait: 5 * time.Second, MinWait: 100 * time.Millisecond, Wake: r.wake}
	running.Go(func() { loop.Run(ctx, r.try, r.failed) })
	r.stop = func() { cancel(); running.Wait() }
}

// Stop returns once the source has let go of its connections.
func (r *Runner) Stop() { r.stop() }

// ErrClosed ends a wait for a source that has been replaced or removed.
var ErrClosed = errors.New("the source has left the config or changed")

// Close stops the source for good.
func (r *Runner) Close() {
	r.Stop()
	r.update(func(s *status) { s.closed = true })
}

// workedAfter is how long a try must last for its end to begin a new outage.
const workedAfter = 5 * time.Second

// try follows the source from the log's checkpoint, until something fails.
func (r *Runner) try(ctx context.Context, worked func()) error {
	defer time.AfterFunc(workedAfter, worked).Stop()
	r.update(func(s *status) { s.tries++ })
	if err := r.storedHalt(r.store.state()); err != nil {
		return err
	}
	b, err := openBatcher(r)
	if err != nil {
		return err
	}
	defer b.close()
	if r.store.state().Phase == connector.Following && b.at.Offset == 0 {
		return r.mustStartOver(connector.Break{Cause: errors.New("the log no longer has its checkpoint")})
	}
	group, following := errgroup.WithContext(ctx)
	group.Go(func() error { return b.keepSyncing(following) })
	group.Go(func() error {
		return cmp.Or(r.Follow(following, newFeed(b)), errors.New("it has stopped for no reason"))
	})
	err = group.Wait()
	r.update(func(s *status) { clear(s.copying) })
	_ = r.store.reload() // a log that fails here fails the next try too
	broken, isBreak := errors.AsType[connector.Break](err)
	if !isBreak || ctx.Err() != nil {
		return err
	}
	if broken.Lasting {
		if err := r.store.write(func(e *edit) { e.Halt = storedHalt{r.String(), broken.Error()} }); err != nil {
			return err
		}
	}
	return r.mustStartOver(err)
}

func (r *Runner) failed(err error) {
	r.update(func(s *status) {
		s.failure, s.failedTry, s.head = err, s.tries, 0
		s.place.LagBytes, s.place.LagRecords = nil, nil
	})
}

func (c Config) mustStartOver(cause error) error {
	if _, ok := c.Source.(connector.RecordSource); ok {
		return problem.Halt(problem.Errorf("%w", cause).Fix("To go on with the records that are there: logplayer source recopy %s", words.Arg(c.Name)))
	}
	return problem.Halt(problem.Errorf("%w", cause).Fix("To start over and copy every table again: logplayer source recopy %s", words.Arg(c.Name)))
}

// storedHalt returns what a stored state says must keep the source still, or nil.
func (c Config) storedHalt(s state) error {
	switch {
	case s.Phase == connector.Dropped:
		return problem.Halt(problem.Errorf("an operator has dropped %s", c.objects()).
			Fix("Take it out of the config, or start over: logplayer source recopy %s", words.Arg(c.Name)))
	case s.Halt.URL == c.String():
		return c.mustStartOver(errors.New(s.Halt.Cause))
	}
	return nil
}
