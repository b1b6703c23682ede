package player

import (
	"cmp"
	"context"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

const (
	// tendEvery is how often the player asks what retention wants.
	tendEvery = 200 * time.Millisecond
	// holdEvery and markEvery apply while retention wants nothing.
	holdEvery = 5 * time.Second
	markEvery = time.Minute
	// A paced store gets one marker in so many.
	pacedMarks = 60
	// newsEvery is how often a target may be logged as live or recovering: a slow one goes to and fro.
	newsEvery = time.Second
)

// tend does a run's periodic work, until the log fails.
func (r *run) tend() error {
	lastHold, lastMark, lastNews := time.Now(), time.Now(), time.Now()
	for marks := 0; retry.Sleep(r.ctx, tendEvery, nil) == nil; {
		log, err := r.describe(r.ctx, 0)
		if err != nil {
			return err
		}
		if markAll := due(&lastMark, markEvery); markAll || due(&lastHold, holdEvery) || log.Wanted > 0 {
			if markAll {
				marks++
			}
			r.moveHolds(log, func(s connector.Store) bool { return markAll && (!isPaced(s) || marks%pacedMarks == 0) })
		}
		if due(&lastNews, newsEvery) {
			for _, f := range *r.feeds.Load() {
				f.logState()
			}
		}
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

// moveHolds moves the holds after the targets, and sends idle targets their progress markers. It
// sends holds that it has sent before, since another player may have moved one back meanwhile.
func (r *run) moveHolds(log txlog.Description, wantsMark func(connector.Store) bool) {
	r.holding.Lock()
	defer r.holding.Unlock()
	var holds []txlog.Hold
	for name, f := range *r.feeds.Load() {
		stored, current := f.stored()
		if wantsMark(f.store) || stored.Index() < log.Wanted {
			f.mark()
		}
		// A paused target leaves its hold alone, so that another player can move both back.
		if t := f.target(); t.Hold && !t.Paused && current {
			// An empty position would leave the hold where it is.
			holds = append(holds, txlog.Hold{Name: name, At: cmp.Or(stored, log.Base)})
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, logTimeout)
	defer cancel()
	_ = r.opts.Log.SetHolds(ctx, holds) // a log that cannot write can still be read, so delivery goes on
}
