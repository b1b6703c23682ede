package player

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/logplayer/logplayer/fetcher"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/recovery"
	"github.com/logplayer/logplayer/targetqueue"
)

const (
	// queueBytes is shared by all queues. Once it is used up, each may still fill an equal share of the same amount.
	queueBytes = 32 << 20

	logTimeout = 5 * time.Second
)

// A run is the player for as long as one connection to the log lasts.
type run struct {
	ctx       context.Context
	end       context.CancelCauseFunc
	began     time.Time
	opts      Options
	logName   string
	fetcher   *fetcher.Fetcher
	recovery  *recovery.Recovery
	bandwidth *rate.Limiter
	live      atomic.Uint64 // the last index that went to a target which is not recovering

	feeds atomic.Pointer[map[string]*feed] // replaced and never changed
	// holdsMu is held from reading the feeds' positions until the log has them as holds.
	holdsMu sync.Mutex
}

// errChanged ends a wait whose run or feed has ended.
var errChanged = errors.New("the connection to the log or a target ended")

func newRun(ctx context.Context, p *Player, log txlog.Description) *run {
	r := &run{began: time.Now(), opts: p.opts, logName: log.Name, bandwidth: p.bandwidth}
	r.ctx, r.end = context.WithCancelCause(ctx)
	r.live.Store(log.End.Index())
	r.feeds.Store(new(map[string]*feed))
	r.opts.Queue.Used, r.opts.Queue.Total = new(atomic.Int64), cmp.Or(r.opts.Queue.Total, queueBytes)
	r.fetcher = fetcher.New(fetcher.Options{Log: r.opts.Log, Start: log.End, Filter: r.opts.Remote && r.opts.Untaken == nil, Untaken: r.opts.Untaken})
	r.recovery = recovery.New(recovery.Options{Log: r.opts.Log, Live: func() (end, delivered uint64) {
		return r.fetcher.Index(), r.live.Load()
	}})
	return r
}

func (r *run) feed(name string) *feed { return (*r.feeds.Load())[name] }

// serve starts and stops feeds to match the members, and returns those that it has started. It needs the
// player's feedsMu.
func (r *run) serve(members []member) (started []*feed) {
	old, feeds := *r.feeds.Load(), map[string]*feed{}
	share := r.opts.Queue.Total / max(len(members), 1)
	for _, m := range members {
		f := old[m.Name]
		if f == nil || !SameFeed(f.target(), m.Target) {
			f = newFeed(r, m)
		}
		feeds[m.Name] = f
		f.change(func(q *targetqueue.Queue) { q.SetShare(share) })
		if f.configure(m.Target) {
			started = append(started, f)
		}
	}
	r.feeds.Store(&feeds)
	for name, f := range old {
		if feeds[name] != f {
			f.retire()
		}
	}
	return started
}

// play returns once the log has failed.
func (r *run) play() error {
	var wg sync.WaitGroup
	wg.Go(func() { r.end(r.fetcher.Run(r.ctx)) })
	wg.Go(func() { r.end(r.maintain()) })
	wg.Wait()
	return context.Cause(r.ctx)
}

// worked reports whether the run lasted long enough for its end to count as a new outage.
func (r *run) worked() bool { return time.Since(r.began) > time.Second }

func (r *run) describe(ctx context.Context, index uint64) (txlog.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	return r.opts.Log.Describe(ctx, index)
}

func (r *run) wait(ctx context.Context, index uint64, names []string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(errChanged) })()
	if err := r.fetcher.Await(ctx, index); err != nil {
		return err
	}
	feeds := *r.feeds.Load()
	if r.ctx.Err() != nil {
		return errChanged // a run that has ended has no feeds, and a wait for none would succeed
	}
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(feeds))
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		group.Go(func() error {
			if f := feeds[name]; f != nil {
				return f.wait(ctx, index)
			}
			return noTarget(name)
		})
	}
	return group.Wait()
}
