package player_test

import (
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// replaceLog restarts the log with other files, and appends to it before the player sees it.
func (r *rig) replaceLog(files map[string][]byte, entries int) {
	r.stopLog()
	r.logLink.silent.Store(true)
	r.disk.Restore(files)
	r.startLog()
	r.append(entries, 0, 1)
	r.logLink.silent.Store(false)
}

func (r *rig) checkHalted(parts ...string) {
	r.t.Helper()
	before := r.shards[0].State()
	r.until(time.Minute, player.Halted, player.Halted)
	check.Error(r.t, r.wait(time.Minute), parts...)
	check.Equal(r.t, r.status(0).Index, 0)
	check.Equal(r.t, r.shards[0].State(), before)
}

func TestLogThatIsMadeAgainHaltsItsTargets(t *testing.T) {
	play(t, func(r *rig) {
		r.append(5, 0, 1)
		r.checkDelivered()
		r.want = [2][]string{}
		r.replaceLog(nil, 9)
		r.checkHalted("fed by another log", "logplayer target reseed kv-")

		for _, s := range r.shards {
			s.Restore(memstore.State{})
		}
		r.checkDelivered()
	})
}

func TestRestoredLogHaltsTheTargetsThatArePastItsBackup(t *testing.T) {
	play(t, func(r *rig) {
		r.append(5, 0, 1)
		backup := r.disk.Files()
		r.append(5, 0, 1)
		r.checkDelivered()
		r.replaceLog(backup, 2)
		r.checkHalted("at index 10, past the log's end at 7")
		r.append(9, 0, 1)
		r.checkHalted("entry 10", "another timeline")
	})
}

func TestChangedSelectorHalts(t *testing.T) {
	play(t, func(r *rig) {
		r.append(5, 0, 1)
		r.checkDelivered()
		r.stopPlayer()
		for i, s := range r.shards {
			s.selector = check.Must(span.NewSelector(nil, uint32(i), 3))
		}
		r.player, _ = r.startPlayer()
		r.checkHalted("another partition")
	})
}

// A zombie player with a lost copy of the log may move a store after it was checked.
func TestAnswerFromAnotherHistoryIsNotBelieved(t *testing.T) {
	play(t, func(r *rig) {
		r.append(2, 0, 1)
		r.checkDelivered()
		for _, s := range r.shards {
			at := s.State().Position
			s.Restore(memstore.State{Position: span.NewPosition(at.LogID(), 99, 3, at.Selector())})
		}
		r.append(1, 0, 1)
		check.Error(r.t, r.wait(time.Minute), "another timeline")
	})
}

func TestIdleTargetHoldsBackNoTrimming(t *testing.T) {
	play(t, func(r *rig) {
		for range 1000 { // six times the log's size, in well under the minute between markers
			r.append(1, 1)
			time.Sleep(20 * time.Millisecond)
		}
		if r.log.Info().Base.Index() < 800 {
			r.t.Fatalf("the base is %v", r.log.Info().Base)
		}
		r.checkDelivered()
	}, smallLog)
}

func TestStoppedTargetKeepsItsEntriesAndGoesOnFromTheVeryBase(t *testing.T) {
	play(t, func(r *rig) {
		r.append(10, 0, 1)
		r.checkDelivered()
		time.Sleep(10 * time.Second) // the holds move
		r.shards[0].stop()
		r.stopPlayer()
		time.Sleep(2 * r.retain)
		check.Equal(r.t, r.log.Info().Base.Index(), 10)

		r.player, _ = r.startPlayer()
		var err error
		for ; err == nil; time.Sleep(20 * time.Millisecond) {
			err = r.tryAppend(0, 1)
		}
		check.Equal(r.t, err, wal.ErrFull)
		check.Equal(r.t, r.log.Info().Base.Index(), 10)
		r.startShard(r.shards[0])
		r.checkDelivered()
		check.Eventually(r.t, time.Second, "room in the log", func() bool { return r.tryAppend(0) == nil })
	}, smallLog, func(r *rig) { r.retain = time.Minute })
}

func TestTargetWithoutAHoldIsTrimmedPastAndHalts(t *testing.T) {
	play(t, func(r *rig) {
		r.append(3, 0, 1)
		r.checkDelivered()
		r.shards[0].stop()
		for range 400 {
			r.append(1, 0, 1)
			time.Sleep(20 * time.Millisecond)
		}
		r.startShard(r.shards[0])
		r.until(time.Second, player.Halted, player.Live)
		check.Error(r.t, r.status(0).Err, "it is at index 3, but the log now starts at")
		check.Equal(r.t, r.shards[0].State().Values, r.want[0][:3])
	}, smallLog, func(r *rig) { r.shards[0].hold = false })
}

// A player that wakes with an old position may move a shared hold back, and then be gone.
func TestHoldThatAnotherPlayerMovedBackIsMovedOn(t *testing.T) {
	play(t, func(r *rig) {
		check.OK(r.t, r.wait(time.Second))
		old := r.log.Info().End
		r.append(55, 0, 1)
		r.checkDelivered()
		time.Sleep(time.Minute)
		check.OK(r.t, r.log.SetHolds(r.t.Context(), []txlog.Hold{{Name: "kv-0", At: old}}))
		check.Eventually(r.t, 10*time.Minute, "trimming", func() bool { return r.log.Info().Base.Index() == 55 })
	}, smallLog, func(r *rig) { r.retain = 5 * time.Minute })
}

func TestDamageInAnOldSegmentHaltsTheTargetThatNeedsIt(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].stop()
		r.append(40, 0, 1)
		check.OK(r.t, r.wait(time.Second, "kv-1"))
		files := r.disk.Files()
		files["000000000002.wal"][1000] ^= 1
		r.replaceLog(files, 1)
		r.startShard(r.shards[0])
		r.until(time.Minute, player.Halted, player.Live)
		check.Error(r.t, r.wait(time.Minute), "damaged: 000000000002.wal, offset", "logplayer log repair")
		for range 100 {
			time.Sleep(100 * time.Millisecond)
			check.Equal(r.t, r.status(0).State, player.Halted)
		}
		check.Equal(r.t, r.shards[0].State().Values, r.want[0][:r.status(0).Index])
	}, smallLog)
}
