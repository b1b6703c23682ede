//go:build mutants

// Package mutants shows that the tests can fail. It compiles each of a list of bugs into the
// product, leaving the files as they are, and expects the named test to catch it.
package mutants

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

const (
	simulator      = "internal/testkit/sim TestSchedules"
	kafkaSimulator = "internal/testkit/kafkasim TestSchedules"
	kafkaRules     = "internal/log/kafka/partition/"
)

var mutants = []struct{ bug, file, right, wrong, caughtBy string }{
	{"no gap check", "span/judge.go", "case s.from.index > pos.index:\n\t\treturn Span{}, Gap", "case s.from.index > pos.index:\n\t\ts.from = pos\n\t\treturn s, Fits", simulator},
	{"overlap is not cut", "span/judge.go", "_, rest = s.Cut(pos.index)", "rest = s", simulator},
	{"judge ignores timelines", "span/judge.go", " && pos.timeline == s.to.timeline", "", "span TestAStoreThatObeys"},
	{"check ignores timelines", "internal/log/txlog/txlog.go", "case pos.Timeline() != d.At.Timeline():", "case false:", "internal/deliver/player TestRestoredLog"},
	{"queue vouches for any timeline", "targetqueue/queue.go", "known.LogID(), known.Timeline(),", "known.LogID(), pos.Timeline(),", "internal/deliver/player TestAnswerFromAnotherHistory"},
	{"recovery waits for traffic", "targetqueue/queue.go", "q.state == Normal && q.sent.Index() < q.head.Index()", "false", simulator},
	{"live queue is unbounded", "targetqueue/queue.go", " && q.live.bytes+size <= q.opts.Live && q.withinTotal(size)", " && size > 0", "targetqueue TestUnderAnySchedule"},
	{"store answers from memory", "internal/deliver/apply/apply.go", "\tif fresh {", "\tif true {", "internal/deliver/apply TestCommitterNeverAnswersFromMemory"},
	{"trimming passes a hold", "wal/trim.go", "e.Last > held || ", "", simulator},
	{"acknowledged before the sync", "wal/writer.go", "if err := w.file.Sync(); err != nil {", "if err := error(nil); err != nil {", simulator},
	{"older stream may go on", "internal/log/writer/producers.go", "if p == nil || p.stream != st {\n\t\treturn Receipt", "if p == nil {\n\t\treturn Receipt", simulator},
	{"lost transactions go unnoticed", "internal/log/writer/producers.go", "case p.Number < acknowledged:", "case false:", simulator},
	{"failed sync is tried again", "wal/commit.go", "l.fail(stopped(err))", "_ = stopped(err)", "wal TestEveryOperationFailsOnce"},
	{"unmarked group is not written again", "wal/load.go", "if g != nil {", "if false {", "wal TestEveryOperationFailsOnce"},
	{"new segment's name is not synced", "internal/storage/disk/disk.go", "return folder.Sync()", "return nil", "wal TestPowerCutAtEveryOperation"},
	{"trim removes files before the head", "wal/trim.go", "l.writeHead(first)", "l.writeHead(0 * first)", "wal TestPowerCutAtEveryOperation"},
	{"later marks are not searched", "internal/storage/segment/reader.go", "rest.Marked || r.Offset < mark", "r.Offset < mark", "wal TestDamageBeforeALaterGroup"},
	{"keepalive settings disagree", "internal/net/rpc/rpc.go", "MinTime: pingAfter / 2", "MinTime: 5 * time.Minute", "internal/net/rpc TestConnectionThatIsIdle"},
	{"idle target gets no marker for retention", "internal/deliver/player/maintain.go", "wantsMarker(f.store) || stored.Index() < log.Wanted", "wantsMarker(f.store)", "internal/deliver/player TestIdleTargetHoldsBack"},
	{"a hold cannot move back", "internal/log/embedded/holds.go", "!exists || index != old", "!exists || index > old", simulator},
	{"a move is not compared", "internal/deliver/apply/apply.go", "return c.Store.Apply(ctx, c.Log, move)", "pos, _ := c.Store.Position(ctx, c.Log); return c.Store.Apply(ctx, c.Log, span.Move(pos, move.To()))", simulator},
	{"a seek back leaves the hold", "internal/ops/move/make.go", "if p.Target.Hold && (", "if false && (", "internal/daemon TestSeekBack"},
	{"a record counts at any offset", kafkaRules + "record.go", "numbers[0] != uint64(r.Offset) || ", "", kafkaSimulator},
	{"a record counts in any epoch", kafkaRules + "record.go", " || numbers[1] != uint64(r.LeaderEpoch)", "", kafkaSimulator},
	{"an answer is enough", kafkaRules + "sequencer.go", "q.answered && q.HasReadHead()", "q.answered", kafkaSimulator},
	{"notes count piece by piece", kafkaRules + "state.go", "if !r.isLast {", "if false {", kafkaSimulator},
	{"epochs are not compared", kafkaRules + "epochs.go", "earlier[then].Number != x.Epochs[now].Number", "false", kafkaSimulator},
	{"a gap goes unnoticed", kafkaRules + "state.go", "if !certain {", "if !certain && false {", kafkaSimulator},
	{"any token has every right", "internal/net/secure/guard.go", "caller.Rights&needs != 0", "known", "internal/daemon TestEveryCallNeedsItsRight"},
}

func TestEachBugIsCaught(t *testing.T) {
	root := check.Must(filepath.Abs("../../.."))
	for _, m := range mutants {
		t.Run(m.bug, func(t *testing.T) {
			t.Parallel()
			path, changed, overlay := filepath.Join(root, m.file), filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
			source := string(check.Must(os.ReadFile(path)))
			if n := strings.Count(source, m.right); n != 1 {
				t.Fatalf("%s has %q %d times; bring this list up to date", m.file, m.right, n)
			}
			check.OK(t, os.WriteFile(changed, []byte(strings.Replace(source, m.right, m.wrong, 1)), 0o600))
			check.OK(t, os.WriteFile(overlay, check.Must(json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})), 0o600))

			pkg, test, _ := strings.Cut(m.caughtBy, " ")
			cmd := exec.Command("go", "test", "-vet=off", "-failfast", "-overlay", overlay, "-run", test, "./"+pkg)
			cmd.Dir = root
			output, _ := cmd.CombinedOutput()
			check.Contains(t, string(output), "--- FAIL: "+test) // and not a mere failure to compile
		})
	}
}
