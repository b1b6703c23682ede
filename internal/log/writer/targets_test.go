package writer_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func openWithNote(t *testing.T, value string) *embedded.Log {
	log := check.Must(embedded.Open("", wal.Options{Dir: t.TempDir()}))
	t.Cleanup(func() { check.OK(t, log.Close()) })
	check.OK(t, log.Commit(wal.Note{Key: "target/p", Value: []byte(value)}))
	return log
}

const storedTarget = `{"format":1,"name":"a","position":"AQAAAAAAAAABAAAAAAAAAAIAAAAAAAAAAwAAAAAAAAAE",` +
	`"partial":"AQAAAAAAAAABAAAAAAAAAAIAAAAAAAAABQAAAAAAAAAE","next_ordinal":6}`

var storedProgress = connector.TargetProgress{Position: span.NewPosition(1, 2, 3, 4), Partial: span.NewPosition(1, 2, 5, 4), NextOrdinal: 6}

func TestAStoredTargetIsReadAndALaterFormatRefused(t *testing.T) {
	names := writer.TargetNames{"p": "a"}
	check.Equal(t, check.Must(openWithNote(t, storedTarget).TargetProgress("p", names)), storedProgress)
	_, err := openWithNote(t, `{"format":2,"position":7}`).TargetProgress("p", names)
	check.Error(t, err, "target/p", "format 2")
}

func TestProgressFollowsATargetsPlaceOrElseItsName(t *testing.T) {
	log := openWithNote(t, storedTarget)
	expect := func(place string, names writer.TargetNames, want connector.TargetProgress) {
		t.Helper()
		check.Equal(t, check.Must(log.TargetProgress(place, names)), want)
		got, _, err := log.ClaimTarget(place, names)
		check.OK(t, err)
		check.Equal(t, got, want)
	}
	expect("p", writer.TargetNames{"p": "b"}, storedProgress)
	expect("q", writer.TargetNames{"q": "b"}, storedProgress)
	check.Equal(t, log.SetTargetProgress("p", storedProgress, connector.TargetProgress{}), connector.ErrMoved)
	check.Equal(t, log.SetTargetProgress("q", connector.TargetProgress{}, storedProgress), connector.ErrMoved)

	// The place counts first, so a new target may take the name of one that is renamed in the same reload.
	both := writer.TargetNames{"q": "c", "r": "b"}
	expect("r", both, connector.TargetProgress{})
	expect("q", both, storedProgress)
	check.OK(t, log.ForgetTarget("c", both))
	expect("q", both, storedProgress)
	check.OK(t, log.ForgetTarget("c", nil))
	expect("q", both, connector.TargetProgress{})
}
