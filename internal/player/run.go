package player

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/fetcher"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/recovery"
)

const (
	// queueBytes bounds all queues together, before each falls back to its share of as much again.
	queueBytes = 32 << 20

	logTimeout = 5 * time.Second
	// tendEvery is how often the player asks what retention wants.
	tendEvery = 200 * time.Millisecond
	// holdEvery and markEvery apply while retention wants nothing.
	holdEvery = 5 * time.Second
	markEvery = time.Minute
)

// A run is the player for as long as one connection to the log lasts.
type run struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	began    time.Time
	opts     Options
	logName  string
	fetcher  *fetcher.Fetcher
	recovery *recovery.Recovery
	feeds    []*feed
	live     atomic.Uint64 // the last index that went to a target which is not recovering
}

var errRunEnded = errors.New("the connection to the log ended")

func newRun(ctx context.Context, opts Options, log txlog.Description) *run {
	r := &run{began: time.Now(), opts: opts, logName: log.Name}
	r.ctx, r.end = context.WithCancelCause(ctx)
	r.live.Store(log.End.Index())
	sizes := opts.Queue
	sizes.Used, sizes.Total = new(atomic.Int64), cmp.Or(sizes.Total, queueBytes)
	sizes.Share = sizes.Total / max(len(opts.Targets), 1)
	r.fetcher = fetcher.New(fetcher.Options{Log: opts.Log, Start: log.End, Filter: opts.Remote})
	for i, t := range opts.Targets {
		sizes.Start = log.End.Under(t.Selector.Fingerprint())
		f := newFeed(r, i, t, sizes)
		r.feeds = append(r.feeds, f)
		r.fetcher.Add(t.Selector, f.push)
	}
	r.recovery = recovery.New(recovery.Options{Log: opts.Log, Live: func() (end, delivered uint64) {
		return r.fetcher.Index(), r.live.Load()
	}})
	return r
}

// play returns once the log has failed and every connection to a target has ended.
func (r *run) play() error {
	var wg sync.WaitGroup
	wg.Go(func() { r.end(r.fetcher.Run(r.ctx)) })
	wg.Go(func() { r.end(r.tend()) })
	for _, f := range r.feeds {
		wg.Go(func() { f.monitor.Run(r.ctx) })
	}
	wg.Wait()
	return context.Cause(r.ctx)
}

// worked tells a run that ended from one that could never get going.
func (r *run) worked() bool { return time.Since(r.began) > time.Second }

// tend moves the holds after the targets, and sends idle targets their progress markers. It sends
// holds that it has sent before, since another player may have moved one back meanwhile.
func (r *run) tend() error {
	lastHold, lastMark := time.Now(), time.Now()
	for retry.Sleep(r.ctx, tendEvery, nil) == nil {
		log, err := r.describe(r.ctx, 0)
		if err != nil {
			return err
		}
		markAll, holdAll := due(&lastMark, markEvery), due(&lastHold, holdEvery) || log.Wanted > 0
		if !markAll && !holdAll {
			continue
		}
		var holds []txlog.Hold
		for i, f := range r.feeds {
			stored, current := f.stored()
			if markAll || stored.Index() < log.Wanted {
				r.fetcher.Mark(i)
			}
			if f.Hold && current {
				// An empty position would leave the hold where it is.
				holds = append(holds, txlog.Hold{Name: f.Name, At: cmp.Or(stored, log.Base)})
			}
		}
		_ = r.setHolds(holds) // a log that cannot write can still be read, so delivery goes on
	}
	return nil
}

func due(last *time.Time, every time.Duration) bool {
	if time.Since(*last) < every {
		return false
	}
	*last = time.Now()
	return true
}

func (r *run) describe(ctx context.Context, index uint64) (txlog.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	return r.opts.Log.Describe(ctx, index)
}

func (r *run) setHolds(holds []txlog.Hold) error {
	ctx, cancel := context.WithTimeout(r.ctx, logTimeout)
	defer cancel()
	return r.opts.Log.SetHolds(ctx, holds)
}

func (r *run) wait(ctx context.Context, index uint64, places []int) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(errRunEnded) })()
	if err := r.fetcher.Await(ctx, index); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, i := range places {
		group.Go(func() error { return r.feeds[i].wait(ctx, index) })
	}
	return group.Wait()
}
