// Package player delivers a log to its targets, so that one which is slow or down holds up no other. It wires
// together the fetcher, a queue for each target, health monitoring and recovery.
//
// The player stores nothing. Each connection to the log is a run that starts from scratch: it
// asks every target where it stands and checks the answer against the log.
package player

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A Target is a configured destination.
type Target struct {
	Name     string
	Store    connector.Store
	Selector span.Selector
	// Hold means that the log keeps what the target lacks, even if appends must wait.
	Hold bool
	// Repairs is as in adapt.Receiver.
	Repairs bool
	// Paused means that it is probed, and sent nothing.
	Paused bool
	// Reseeding means that a reseed is filling it, so the player does not even connect.
	Reseeding bool
}

// Options configure a Player.
type Options struct {
	Log txlog.Log
	// LogName, if set, is the name that the log must have.
	LogName string
	// Remote means that the log is in another process.
	Remote bool
	Logger *slog.Logger
	// Found, if set, is told the position of each target that connects, before it is sent anything.
	Found func(name string, pos span.Position) error
	// Untaken, if set, is told of tables that arrive and may be no target's. The whole log is read for it.
	Untaken func(table string)
	// Queue overrides the sizes of the queues. A Window that is set does not adapt.
	Queue targetqueue.Options
}

// A Player delivers one log to its targets.
type Player struct {
	opts      Options
	bandwidth *rate.Limiter // of all recoveries

	// feedsMu is held by whoever starts or stops feeds. It is taken before mu.
	feedsMu sync.Mutex

	mu      sync.Mutex
	changed notify.Cond
	members []member // replaced and never changed, under both locks
	run     *run     // nil while the log is out of reach; set under both locks
	failure error    // why the log is out of reach
}

// A member is a target with its counters, which outlast a run.
type member struct {
	Target
	*counters
}

// New returns a player that has no targets and has not begun.
func New(opts Options) *Player {
	return &Player{opts: opts, failure: errConnecting, bandwidth: rate.NewLimiter(rate.Inf, burstBytes)}
}

var errConnecting = errors.New("connecting")

// Run delivers until ctx ends.
func (p *Player) Run(ctx context.Context) {
	defer p.stop(nil)
	new(retry.Loop).Run(ctx, func(ctx context.Context, worked func()) error {
		r, err := p.start(ctx)
		if err != nil {
			return err
		}
		err = r.play()
		if r.worked() {
			worked()
		}
		return err
	}, func(err error) { p.stop(fmt.Errorf("cannot read the log: %w", err)) })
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
	p.feedsMu.Lock()
	defer p.feedsMu.Unlock()
	if err := p.setHolds(ctx, p.members); err != nil {
		return nil, err
	}
	r := newRun(ctx, p, d)
	r.serve(p.members)
	p.set(r, nil)
	return r, nil
}

// stop returns once every connection to a target has ended.
func (p *Player) stop(failure error) {
	p.feedsMu.Lock()
	defer p.feedsMu.Unlock()
	r := p.run
	p.set(nil, failure)
	if r != nil {
		r.serve(nil)
	}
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

// Wait returns once the named targets, or all if none is named, have committed the index. It
// fails if one of them is tried afresh and halts before it.
func (p *Player) Wait(ctx context.Context, index uint64, names []string) error {
	for {
		for _, name := range names {
			if _, err := p.Target(name); err != nil {
				return err
			}
		}
		p.mu.Lock()
		err := p.changed.Wait(ctx, &p.mu, func() bool { return p.run != nil && p.run.ctx.Err() == nil })
		r := p.run
		p.mu.Unlock()
		if err != nil {
			return err
		}
		if err := r.wait(ctx, index, names); !errors.Is(err, errChanged) {
			return err
		}
	}
}
