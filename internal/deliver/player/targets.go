package player

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

// ErrNoTarget means that no target has a name.
var ErrNoTarget = errors.New("there is no target")

func noTarget(name string) error {
	return problem.Errorf("%w named %q", ErrNoTarget, name).Fix("To list them: logplayer status")
}

// Target returns the target with a name.
func (p *Player) Target(name string) (Target, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.members, func(m member) bool { return m.Name == name })
	if i < 0 {
		return Target{}, noTarget(name)
	}
	return p.members[i].Target, nil
}

// SameFeed reports whether two targets have the same store and take the same part of the log.
func SameFeed(a, b Target) bool {
	return a.Store == b.Store && a.Selector.Fingerprint() == b.Selector.Fingerprint()
}

// SetTargets replaces the targets, and disturbs none that stays as it was. One that goes keeps
// its hold. On return, the stores that went are no longer in use. After an error, nothing has changed.
func (p *Player) SetTargets(ctx context.Context, targets []Target) error {
	return p.TakeOver(ctx, targets, func() {})
}

// TakeOver is SetTargets for targets that a reseed may be filling. It calls stopOthers once nothing
// can fail any more, and before it feeds any of them.
func (p *Player) TakeOver(ctx context.Context, targets []Target, stopOthers func()) error {
	p.feedsMu.Lock()
	defer p.feedsMu.Unlock()
	old := map[string]member{}
	for _, m := range p.members {
		old[m.Name] = m
	}
	var members, newHolds []member
	for _, t := range targets {
		was, exists := old[t.Name]
		m := member{t, was.counters}
		if !exists {
			m.counters = new(counters)
		}
		members = append(members, m)
		if !exists || was.Hold != t.Hold {
			newHolds = append(newHolds, m)
		}
	}
	r := p.run
	if r != nil {
		r.holdsMu.Lock() // or a hold that is let go here could be set again at once
		defer r.holdsMu.Unlock()
	}
	// A remote log that is away gets its holds when the next run starts.
	settable := len(newHolds) > 0 && (r != nil || !p.opts.Remote)
	if settable {
		if err := p.setHolds(ctx, newHolds); err != nil {
			return err
		}
	}
	stopOthers()
	if settable && slices.ContainsFunc(newHolds, func(m member) bool { return !m.Hold }) {
		_ = p.setHolds(ctx, newHolds) // the others may have set a hold again. The next run lets go of it too
	}
	if r != nil {
		defer awaitFirstTry(ctx, r.serve(members)...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = members
	return nil
}

// setHolds gives each target its hold on the log, or takes it away.
func (p *Player) setHolds(ctx context.Context, members []member) error {
	var holds []txlog.Hold
	for _, m := range members {
		holds = append(holds, txlog.Hold{Name: m.Name, Release: !m.Hold})
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	return p.opts.Log.SetHolds(ctx, holds)
}

// Interrupt calls f while this player neither feeds the target nor moves its hold. Afterwards it
// assumes nothing of where the target is.
func (p *Player) Interrupt(ctx context.Context, name string, f func(Target) error) error {
	p.feedsMu.Lock()
	defer p.feedsMu.Unlock()
	t, err := p.Target(name)
	if err != nil {
		return err
	}
	r := p.run
	if r == nil {
		return p.failure
	}
	feed := r.feed(name)
	feed.stop()
	r.holdsMu.Lock() // a hold that is on its way arrives first
	feed.forgetPosition()
	r.holdsMu.Unlock()
	defer awaitFirstTry(ctx, feed)
	defer feed.start(t)
	return f(t)
}

// awaitFirstTry waits up to a second for feeds to connect, so that the status after an action shows its outcome.
func awaitFirstTry(ctx context.Context, feeds ...*feed) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, f := range feeds {
		f.mu.Lock()
		_ = f.moved.Wait(ctx, &f.mu, func() bool { return f.report.Try > 0 }) // it goes on trying either way
		f.mu.Unlock()
	}
}

// burstBytes is how much recovery may send at once under any limit.
const burstBytes = 256 << 10

// LimitRecovery sets how many bytes a second all recoveries may send together. 0 is no limit.
func (p *Player) LimitRecovery(bytesPerSecond int64) {
	limit := rate.Limit(bytesPerSecond)
	if bytesPerSecond == 0 {
		limit = rate.Inf
	}
	p.bandwidth.SetLimit(limit)
}
