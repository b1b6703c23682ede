// Package player wires the fetcher, the queues, health and recovery into one delivery loop.
//
// The player stores nothing. Each connection to the log is a run that starts from scratch: it
// asks every target where it stands and checks the answer against the log.
package player

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/target"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A Target is a configured destination.
type Target struct {
	Name     string
	Store    target.Store
	Selector span.Selector
	// Hold means that the log keeps what the target lacks, even if appends must wait.
	Hold bool
}

// Options configure a Player.
type Options struct {
	Log txlog.Log
	// LogName, if set, is the name that the log must have.
	LogName string
	// Remote means that the log is in another process.
	Remote  bool
	Targets []Target
	Logger  *slog.Logger
	// Queue overrides the sizes of the queues. A Window that is set does not adapt.
	Queue targetqueue.Options
}

// A Player delivers one log to its targets.
type Player struct {
	opts Options

	mu      sync.Mutex
	changed notify.Cond
	run     *run  // nil while the log is out of reach
	failure error // why it is
}

// New returns a player that has not begun.
func New(opts Options) *Player {
	return &Player{opts: opts, failure: errConnecting}
}

var errConnecting = errors.New("connecting")

// SetHolds gives each target its hold on the log, or takes it away. A daemon with an embedded log
// calls it before anything can be trimmed.
func (p *Player) SetHolds(ctx context.Context) error {
	var holds []txlog.Hold
	for _, t := range p.opts.Targets {
		holds = append(holds, txlog.Hold{Name: t.Name, Release: !t.Hold})
	}
	return p.opts.Log.SetHolds(ctx, holds)
}

// Run delivers until ctx ends.
func (p *Player) Run(ctx context.Context) {
	var backoff retry.Backoff
	for {
		r, err := p.start(ctx)
		if err == nil {
			p.set(r, nil)
			if err = r.play(); r.worked() {
				backoff = retry.Backoff{}
			}
		}
		if ctx.Err() != nil {
			p.set(nil, nil)
			return
		}
		p.set(nil, fmt.Errorf("cannot read the log: %w", err))
		if retry.Sleep(ctx, backoff.Next(), nil) != nil {
			return
		}
	}
}

func (p *Player) start(ctx context.Context) (*run, error) {
	call, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	d, err := p.opts.Log.Describe(call, 0)
	if err != nil {
		return nil, err
	}
	if p.opts.LogName != "" && d.Name != p.opts.LogName {
		return nil, fmt.Errorf("it is named %q, and log.name says %q", d.Name, p.opts.LogName)
	}
	if err := p.SetHolds(call); err != nil {
		return nil, err
	}
	return newRun(ctx, p.opts, d), nil
}

func (p *Player) set(r *run, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasFailing := p.failure != nil && !errors.Is(p.failure, errConnecting)
	if failure != nil && !wasFailing {
		p.opts.Logger.Warn("all targets are suspended", "error", failure)
	} else if r != nil && wasFailing {
		p.opts.Logger.Info("the log is back")
	}
	p.run, p.failure = r, failure
	p.changed.Broadcast()
}

// ErrNoTarget means that no target has a name.
var ErrNoTarget = errors.New("there is no target")

// Target returns the place in the options of the target with that name.
func (p *Player) Target(name string) (int, error) {
	i := slices.IndexFunc(p.opts.Targets, func(t Target) bool { return t.Name == name })
	if i < 0 {
		return 0, fmt.Errorf("%w named %q. To list them: logplayer status", ErrNoTarget, name)
	}
	return i, nil
}

// Wait returns once the named targets, or all if none is named, have committed the index. It
// fails if one of them is tried afresh and halts before it.
func (p *Player) Wait(ctx context.Context, index uint64, names []string) error {
	var places []int
	for _, name := range names {
		i, err := p.Target(name)
		if err != nil {
			return err
		}
		places = append(places, i)
	}
	for i := 0; len(names) == 0 && i < len(p.opts.Targets); i++ {
		places = append(places, i)
	}
	for {
		p.mu.Lock()
		err := p.changed.Wait(ctx, &p.mu, func() bool { return p.run != nil && p.run.ctx.Err() == nil })
		r := p.run
		p.mu.Unlock()
		if err != nil {
			return err
		}
		if err := r.wait(ctx, index, places); !errors.Is(err, errRunEnded) {
			return err
		}
	}
}
