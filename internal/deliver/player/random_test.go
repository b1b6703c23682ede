package player_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/span"
)

// The whole player under random faults. Goroutines are scheduled as they happen to be, so a run
// does not replay; a failure prints what was done.
func TestRandomFaults(t *testing.T) {
	for round := range 30 {
		t.Run(fmt.Sprint(round), func(t *testing.T) { play(t, randomFaults, smallQueues) })
	}
}

func randomFaults(r *rig) {
	var history []string
	defer func() {
		if r.t.Failed() {
			r.t.Log("history:\n" + strings.Join(history, "\n"))
		}
	}()
	_, stopTwin := r.startPlayer()
	backups := make([]memstore.State, len(r.shards))
	start := time.Now()
	for range 60 {
		i := rand.N(len(r.shards))
		s := r.shards[i]
		faults := []struct {
			name string
			do   func()
		}{
			{"restart the shard", func() { s.stop(); r.startShard(s) }},
			{"cut the shard's connections", s.cut},
			{"cut the log's connections", r.logLink.cut},
			{"silence the shard", func() { s.silent.Store(true) }},
			{"hang the store", func() { s.SetHook(hang) }},
			{"slow the store", func() { s.SetHook(slow(rand.N(time.Second))) }},
			{"make the store flaky", func() { s.SetHook(flaky) }},
			{"fix the shard", func() { s.SetHook(nil); s.silent.Store(false) }},
			{"fix the shard", func() { s.SetHook(nil); s.silent.Store(false) }},
			{"back the store up", func() { backups[i] = s.State() }},
			{"restore the store", func() { s.Restore(backups[i]) }},
			{"cut the log's power", func() { r.stopLog(); r.disk.CutPower(); r.startLog() }},
			{"restart the player", func() { r.stopPlayer(); r.player, r.stopPlayer = r.startPlayer() }},
			{"restart the twin", func() { stopTwin(); _, stopTwin = r.startPlayer() }},
		}
		fault := faults[rand.N(len(faults))]
		history = append(history, fmt.Sprintf("%v, index %d: %s (%d)", time.Since(start), r.log.Info().End.Index(), fault.name, i))
		fault.do()
		for range rand.N(8) {
			r.append(1, []int{0, 1, 1, 0}[rand.N(2):2+rand.N(3)]...)
		}
		time.Sleep([]time.Duration{0, time.Millisecond, 300 * time.Millisecond, 3 * time.Second}[rand.N(4)])
		for i, s := range r.shards {
			if got := s.State().Values; len(got) > len(r.want[i]) || !slices.Equal(got, r.want[i][:len(got)]) {
				r.t.Fatalf("shard %d applied %v of %v", i, got, r.want[i])
			}
		}
	}
	for _, s := range r.shards {
		s.SetHook(nil)
		s.silent.Store(false)
	}
	time.Sleep(time.Minute) // so that a probe has noticed the last restore
	r.checkDelivered()
}

// flaky fails a third of the calls before they take effect, and a third after.
func flaky(_ context.Context, _ span.Span, call func() error) error {
	outcome := rand.N(3)
	if outcome > 0 {
		if err := call(); err != nil || outcome == 2 {
			return err
		}
	}
	return errors.New("flaky")
}
