package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

func adminOf(t *testing.T, d *daemontest.Daemon) pb.AdminClient {
	conn := check.Must(rpc.Dial(d.Config.Listen))
	t.Cleanup(func() { conn.Close() })
	return pb.NewAdminClient(conn)
}

func appendValues(t *testing.T, d *daemontest.Daemon, values ...string) (index uint64) {
	p := check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{}))
	for _, value := range values {
		check.Must(p.Append(t.Context(), span.Put("t", nil, []byte(value))))
	}
	check.OK(t, p.Close(t.Context()))
	return p.Progress().Index
}

func act(t *testing.T, d *daemontest.Daemon, action pb.Action, index uint64) error {
	_, err := adminOf(t, d).Act(t.Context(), &pb.ActRequest{Action: action, Name: "kv", Index: &index, Reason: "test", Confirmed: true})
	return err
}

func audit(t *testing.T, d *daemontest.Daemon) (records []string) {
	check.OK(t, rpc.Each(check.Must(adminOf(t, d).Audit(t.Context(), &pb.AuditRequest{})), func(r *pb.AuditResponse) error {
		m := r.GetRecord()
		records = append(records, fmt.Sprint(words.Action(m.GetAction()), " to ", m.GetTo().GetIndex(), " ", words.Outcome(m.GetOutcome())))
		return nil
	}))
	return records
}

func rejectBad(_ context.Context, s span.Span, call func() error) error {
	if slices.Contains(spantest.Values(s), "bad") {
		return shard.Reject(errors.New("it is bad"))
	}
	return call()
}

// halted returns a daemon whose target kv has taken "a" and rejected "bad", with "b" to follow.
func halted(t *testing.T) (d *daemontest.Daemon, store *memstore.Store, url string) {
	store = new(memstore.Store)
	store.SetHook(rejectBad)
	url = serveShard(t, store)
	d = daemontest.Start(t, "targets: [{name: kv, url: "+url+"}]")
	check.Error(t, connect(t, d).Wait(t.Context(), appendValues(t, d, "a", "bad", "b")), "rejected entry 2")
	return d, store, url
}

func isMoveTo(s span.Span, index uint64) bool { return s.To().Index() == index && len(s.Bytes()) == 0 }

func TestSkipByOnePlayerFreesItsTwin(t *testing.T) {
	d, store, url := halted(t)
	twin := daemontest.Start(t, "log: {url: grpc://"+d.Config.Listen+"}\ntargets: [{name: kv, url: "+url+"}]")
	check.Error(t, connect(t, twin).Wait(t.Context(), 3), "rejected entry 2")
	check.OK(t, act(t, twin, pb.Action_ACTION_SKIP, 2))
	for _, each := range []*daemontest.Daemon{d, twin} {
		check.OK(t, connect(t, each).Wait(t.Context(), 3))
	}
	check.Equal(t, store.State().Values, []string{"a", "b"})
	check.Error(t, act(t, d, pb.Action_ACTION_SKIP, 2), "not halted")
}

func TestSkipIsNoStandingRule(t *testing.T) {
	d, store, _ := halted(t)
	backup := store.State()
	check.OK(t, act(t, d, pb.Action_ACTION_SKIP, 2))
	check.OK(t, connect(t, d).Wait(t.Context(), 3))
	d.Stop()
	store.Restore(backup)
	d.Restart(t)
	check.Error(t, connect(t, d).Wait(t.Context(), 3), "rejected entry 2")
	check.Equal(t, audit(t, d), []string{"skip to 2 undone"})
}

func TestMoveWithALostAnswerIsNotSentAgain(t *testing.T) {
	d, store, _ := halted(t)
	var moves atomic.Int32
	store.SetHook(func(ctx context.Context, s span.Span, call func() error) error {
		if isMoveTo(s, 2) {
			moves.Add(1)
			return errors.Join(call(), errors.New("the answer is lost"))
		}
		return rejectBad(ctx, s, call)
	})
	check.Error(t, act(t, d, pb.Action_ACTION_SKIP, 2), "may or may not have moved")
	check.OK(t, connect(t, d).Wait(t.Context(), 3))
	check.Equal(t, moves.Load(), 1)
	check.Equal(t, audit(t, d), []string{"skip to 2 unknown"})
}

func TestMoveIsRefusedIfTheStoreGotThereByItself(t *testing.T) {
	d, store, _ := halted(t)
	store.SetHook(func(ctx context.Context, s span.Span, call func() error) error {
		if isMoveTo(s, 2) { // as if another player had just got the entry in
			store.Restore(memstore.State{Position: s.To(), Values: []string{"a", "bad"}})
		}
		return rejectBad(ctx, s, call)
	})
	check.Error(t, act(t, d, pb.Action_ACTION_SKIP, 2), "nothing was changed")
	check.Equal(t, audit(t, d), []string{"skip to 2 refused"})
}

func TestAReaderCannotTakeATargetsHold(t *testing.T) {
	d := daemontest.Start(t, "targets: [{name: kv, url: "+serveShard(t, new(memstore.Store))+"}]")
	c := connect(t, d)
	check.Error(t, c.Hold(t.Context(), "kv", appendValues(t, d, "a")), "Give the reader another name")
	check.Error(t, c.Release(t.Context(), "kv"), "Give the reader another name")
}

func TestSeekBackTakesTheHoldBackFirst(t *testing.T) {
	var store memstore.Store
	d := daemontest.Start(t, "targets: [{name: kv, url: "+serveShard(t, &store)+"}]")
	check.OK(t, connect(t, d).Wait(t.Context(), appendValues(t, d, "a", "b", "c")))
	conn := check.Must(rpc.Dial(d.Config.Listen))
	defer conn.Close()
	check.Must(pb.NewLogClient(conn).SetHolds(t.Context(), &pb.SetHoldsRequest{
		Holds: []*pb.Hold{{Name: "kv", OfTarget: true, Position: rpc.FromPosition(store.State().Position)}},
	}))
	admin := adminOf(t, d)
	var held atomic.Uint64
	held.Store(3)
	store.SetHook(func(ctx context.Context, s span.Span, call func() error) error {
		if isMoveTo(s, 1) {
			held.Store(check.Must(admin.Status(ctx, &pb.StatusRequest{})).GetLog().GetStorage().GetHolds()[0].GetIndex())
		}
		return call()
	})
	check.OK(t, act(t, d, pb.Action_ACTION_SEEK, 1))
	check.OK(t, connect(t, d).Wait(t.Context(), 3))
	check.Equal(t, held.Load(), 0)
	check.Equal(t, store.State().Values, []string{"a", "b", "c", "b", "c"})
}

func TestReseedSaysWhyAShardCannotBeEmptied(t *testing.T) {
	d, store, _ := halted(t)
	check.Error(t, act(t, d, pb.Action_ACTION_RESEED, 0), "no way to empty it", "start that again with an empty one")
	check.Equal(t, store.State().Values, []string{"a"})
	check.Equal(t, audit(t, d), nil)
}

func TestStatusTellsWhoFillsTheLogAndWhen(t *testing.T) {
	var store memstore.Store
	d := daemontest.Start(t, "log: {max_bytes: 8MiB}\ntargets: [{name: kv, url: "+serveShard(t, &store)+"}, {name: ok, url: bolt://ok}]")
	admin := adminOf(t, d)
	check.OK(t, act(t, d, pb.Action_ACTION_PAUSE, 0))
	var s *pb.StatusResponse
	check.Eventually(t, time.Minute, "an estimate", func() bool {
		check.OK(t, connect(t, d).Wait(t.Context(), appendValues(t, d, "value"), "ok"))
		s = check.Must(admin.Status(t.Context(), &pb.StatusRequest{}))
		return s.GetLog().GetStorage().SecondsUntilFull != nil && s.GetTargets()[1].GetEntriesPerSecond() > 0
	})
	storage, kv, ok := s.GetLog().GetStorage(), s.GetTargets()[0], s.GetTargets()[1]
	check.Equal(t, storage.GetHolds()[0].GetName(), "kv")
	check.Equal(t, storage.GetSecondsUntilFull(), float64(8<<20-storage.GetHeldBytes())/storage.GetBytesPerSecond())
	check.Equal(t, kv.GetPending(), s.GetLog().GetLast())
	check.Equal(t, kv.GetPendingAgeSeconds() > 0 && kv.SecondsToCatchUp == nil, true)
	check.Contains(t, kv.GetAdvice(), "logplayer target resume kv")
	check.Equal(t, fmt.Sprint(ok.GetPending(), ok.GetPendingAgeSeconds()), "0 0")
}

func TestSkipOfAStoreThatWasAwayIsNoLongerKnown(t *testing.T) {
	d, store, _ := halted(t)
	check.OK(t, act(t, d, pb.Action_ACTION_SKIP, 2))
	check.OK(t, connect(t, d).Wait(t.Context(), 3))
	mounted := store.State()
	for _, state := range []memstore.State{{}, mounted} { // first with its disk not mounted
		d.Stop()
		store.Restore(state)
		d.Restart(t)
		check.OK(t, connect(t, d).Wait(t.Context(), 1))
	}
	check.Equal(t, audit(t, d), []string{"skip to 2 unknown"})
}

func TestReseedEmptiesNoStoreThatItCouldNotRebuild(t *testing.T) {
	d := daemontest.Start(t, "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: bolt://kv}]")
	value := strings.Repeat("x", 150<<10)
	for range 3 {
		check.OK(t, connect(t, d).Wait(t.Context(), appendValues(t, d, value)))
	}
	check.OK(t, act(t, d, pb.Action_ACTION_FORGET, 0))
	check.Error(t, act(t, d, pb.Action_ACTION_RESEED, 0), "it has no hold")
	check.OK(t, act(t, d, pb.Action_ACTION_RESUME, 0))

	d.Stop()
	first := filepath.Join(d.Config.Data, "log", segment.Name(1))
	content := check.Must(os.ReadFile(first))
	content[len(content)/2]++
	check.OK(t, os.WriteFile(first, content, 0o600))
	d.Restart(t)
	check.Error(t, act(t, d, pb.Action_ACTION_RESEED, 0), "the log could not rebuild it", "damaged")
	check.OK(t, connect(t, d).Wait(t.Context(), 3))
}

func TestPausedTargetShowsAsTheHolderUntilItIsMoved(t *testing.T) {
	d := daemontest.Start(t, "targets: [{name: kv, url: bolt://kv, tables: [rare]}]")
	check.OK(t, act(t, d, pb.Action_ACTION_PAUSE, 0))
	admin, last := adminOf(t, d), appendValues(t, d, "a", "b")
	held := func() uint64 {
		return check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetLog().GetStorage().GetHolds()[0].GetIndex()
	}
	check.Equal(t, held(), 0)
	check.OK(t, act(t, d, pb.Action_ACTION_SEEK, last))
	check.Equal(t, held(), last)
}
