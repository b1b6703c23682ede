package embedded

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func tryOpen(d *disktest.Disk, name string) (*Log, error) {
	return Open(name, wal.Options{MaxBytes: 16 << 10, Logger: slog.New(slog.DiscardHandler), Env: disk.Env{Folder: d.Folder()}})
}

func open(d *disktest.Disk) *Log { return check.Must(tryOpen(d, "")) }

func ignore(error) {}

func batch(number uint64) rpc.Batch {
	t := check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, 500))))
	return rpc.Batch{First: number, Transactions: []rpc.Transaction{{Transaction: t, Checkpoint: []byte{byte(number)}}}}
}

func appendUpTo(t *testing.T, s *Log, st *writer.Stream, last uint64) {
	t.Helper()
	for number := st.Number + 1; number <= last; number++ {
		receipt, err := st.Append(batch(number))
		check.OK(t, err)
		check.OK(t, s.Sync(receipt))
	}
}

func TestRetryAfterARestartAndATrimIsNotAppendedAgain(t *testing.T) {
	d := disktest.New(1)
	s := open(d)
	first := check.Must(s.OpenStream("p", 0, 0, ignore))
	appendUpTo(t, s, first, 3) // the acknowledgement of 3 is lost
	appendUpTo(t, s, check.Must(s.OpenStream("other", 0, 0, ignore)), 100)
	d.CutPower()

	s = open(d)
	check.Equal(t, s.Info().Base.Index() > 3, true)
	again := check.Must(s.OpenStream("p", first.Token, 2, ignore))
	check.Equal(t, again.Progress, writer.Progress{Number: 3, Index: 3, Checkpoint: []byte{3}})
	for _, number := range []uint64{3, 5} {
		_, err := again.Append(batch(number))
		check.Error(t, err, "where 4 comes next")
	}
	check.Equal(t, s.Info().End.Index(), 103)
}

func TestOpeningSettlesAndEndsTheOlderStream(t *testing.T) {
	s := open(disktest.New(1))
	var ended error
	old := check.Must(s.OpenStream("p", 0, 0, func(cause error) { ended = cause }))
	check.Must(old.Append(batch(1)))
	check.Equal(t, check.Must(s.Producer("p")).Number, 0) // not durable yet

	next := check.Must(s.OpenStream("p", 0, 0, ignore))
	check.Equal(t, next.Number, 1)
	check.Equal(t, s.Info().End.Index(), 1)
	check.Error(t, ended, "another process has opened")
	_, err := old.Append(batch(2))
	check.Error(t, err, "another process has opened")

	// The old one's reconnect is refused, and does not disturb the new one.
	_, err = s.OpenStream("p", old.Token, 0, ignore)
	check.Error(t, err, "another process has used")
	appendUpTo(t, s, next, 2)
}

func TestResumingOnARestoredLogIsRefused(t *testing.T) {
	d := disktest.New(1)
	s := open(d)
	st := check.Must(s.OpenStream("p", 0, 0, ignore))
	appendUpTo(t, s, st, 2)
	backup := d.Files()
	check.OK(t, s.Sync(check.Must(st.Append(batch(3)))))
	d.Restore(backup)
	_, err := open(d).OpenStream("p", st.Token, 3, ignore)
	check.Error(t, err, "lost transactions 3 to 3")
}

func TestOnlyIdleUnnamedProducersExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(disktest.New(1))
		streams := map[string]*writer.Stream{}
		for role, name := range map[string]string{"named": "p", "idle": "", "connected": "", "finished": ""} {
			streams[role] = check.Must(s.OpenStream(name, 0, 0, ignore))
			appendUpTo(t, s, streams[role], 1)
		}
		known := func(role string) bool {
			check.OK(t, s.Maintain())
			return check.Must(s.Producer(streams[role].Name)).Number == 1
		}
		check.OK(t, errors.Join(streams["finished"].Finish(), streams["named"].Finish()))
		streams["named"].Close()
		streams["idle"].Close()
		check.Equal(t, []bool{known("finished"), known("idle")}, []bool{false, true})
		time.Sleep(25 * time.Hour)
		check.Equal(t, []bool{known("named"), known("connected"), known("idle")}, []bool{true, true, false})
		_, err := s.OpenStream(streams["idle"].Name, streams["idle"].Token, 1, ignore)
		check.Error(t, err, "expired")
	})
}

func TestADrainAfterARestartGivesStreamsTimeToResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		s := open(d)
		appendUpTo(t, s, check.Must(s.OpenStream("", 0, 0, ignore)), 1)
		d.CutPower()
		time.Sleep(time.Hour)

		s, restart := open(d), time.Now()
		check.Equal(t, check.Must(s.Drain(t.Context())), 1)
		check.Equal(t, time.Since(restart), writer.DrainGrace)
	})
}

func TestFullLogWaitsAndThenNamesWhoHoldsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		check.OK(t, open(d).SetHolds(t.Context(), []txlog.Hold{{Name: "slow"}, {Name: "quick"}}))
		d.CutPower()
		s := open(d)
		st := check.Must(s.OpenStream("p", 0, 0, ignore))
		next := uint64(1)
		appendOne := func() error {
			return s.UntilRoom(t.Context(), func() error {
				receipt, err := st.Append(batch(next))
				if err == nil {
					next++
					err = errors.Join(s.Sync(receipt), s.SetHolds(t.Context(), []txlog.Hold{{Name: "quick", At: s.Info().End}}))
				}
				return err
			})
		}
		start, err := time.Now(), error(nil)
		for err == nil {
			err = appendOne()
		}
		check.Error(t, err, `the log is full at its limit of 16 KiB, and is held by "slow" at index 0. `)
		check.Equal(t, time.Since(start), fullWait)

		time.AfterFunc(time.Second, func() { _ = s.SetHolds(t.Context(), []txlog.Hold{{Name: "slow", At: s.Info().End}}) })
		check.OK(t, appendOne())
	})
}

func TestHoldsStayOnTheLog(t *testing.T) {
	s := open(disktest.New(1))
	appendUpTo(t, s, check.Must(s.OpenStream("p", 0, 0, ignore)), 100)
	base, end := s.Info().Base, s.Info().End
	set := func(at span.Position) error { return s.SetHolds(t.Context(), []txlog.Hold{{Name: "h", At: at}}) }
	for _, step := range []struct {
		at   span.Position
		want uint64
	}{{span.Position{}, base.Index()}, {end, 100}, {span.Position{}, 100}, {span.NewPosition(end.LogID(), end.Timeline(), 1, 0), base.Index()}} {
		check.OK(t, set(step.at))
		check.Equal(t, s.holds["h"], step.want)
	}
	for _, at := range []span.Position{
		span.NewPosition(5, end.Timeline(), 100, 0), span.NewPosition(end.LogID(), 5, 100, 0), span.NewPosition(end.LogID(), end.Timeline(), 101, 0),
	} {
		check.Error(t, set(at), "not on the log")
	}
}

func TestLogKeepsItsName(t *testing.T) {
	d := disktest.New(1)
	check.Must(tryOpen(d, "orders"))
	check.Equal(t, open(d).Name(), "orders")
	_, err := tryOpen(d, "main")
	check.Error(t, err, `named "orders", not "main"`)
}

func TestCheckpointsCannotCrowdOutTheEntries(t *testing.T) {
	s := check.Must(Open("", wal.Options{MaxBytes: 1 << 20, Env: disk.Env{Folder: disktest.New(1).Folder()}}))
	large := batch(1)
	large.Transactions[0].Checkpoint = make([]byte, 64<<10)
	var err error
	for name := "p"; err == nil; name += "p" {
		_, err = check.Must(s.OpenStream(name, 0, 0, ignore)).Append(large)
	}
	check.Error(t, err, "4 producers have reached their limit of 256 KiB")
	appendUpTo(t, s, check.Must(s.OpenStream("small", 0, 0, ignore)), 3000)
}
