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
	// maintainEvery is how often the player asks what retention wants.
	maintainEvery = 200 * time.Millisecond
	// holdEvery and markEvery apply while retention wants nothing.
	holdEvery   = 5 * time.Second
	markerEvery = time.Minute
	// A paced store gets only every 60th marker, since each costs it a commit.
	pacedMarkers = 60
	// logStateEvery is how often a target may be logged as live or recovering: a slow one keeps switching between them.
	logStateEvery = time.Second
)

// maintain moves holds, sends progress markers and logs states on a timer, until the log fails.
func (r *run) maintain() error {
	lastHold, lastMark, lastLogged := time.Now(), time.Now(), time.Now()
	for marks := 0; retry.Sleep(r.ctx, maintainEvery, nil) == nil; {
		log, err := r.describe(r.ctx, 0)
		if err != nil {
			return err
		}
		if markAll := due(&lastMark, markerEvery); markAll || due(&lastHold, holdEvery) || log.Wanted > 0 {
			if markAll {
				marks++
			}
			r.moveHolds(log, func(s connector.Store) bool { return markAll && (!isPaced(s) || marks%pacedMarkers == 0) })
		}
		if due(&lastLogged, logStateEvery) {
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
func (r *run) moveHolds(log txlog.Description, wantsMarker func(connector.Store) bool) {
	r.holdsMu.Lock()
	defer r.holdsMu.Unlock()
	var holds []txlog.Hold
	for name, f := range *r.feeds.Load() {
		stored, current := f.stored()
		if wantsMarker(f.store) || stored.Index() < log.Wanted {
			f.sendMarker()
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
