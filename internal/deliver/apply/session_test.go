package apply_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/span"
)

func TestAPacedStoreWaitsForItsIntervalButNotInAFloodOrAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := apply.NewPaced(new(memstore.Store), time.Second).Open("main")
		defer session.Close()
		at := span.NewPosition(1, 0, 0, 0)
		send := func(size int) {
			next := span.NewPosition(1, 1, at.Index()+1, 0)
			entry := wire.AppendEntry(nil, next.Index(), 1, 0, check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, size)))).Bytes())
			check.OK(t, session.Send(t.Context(), next.Index(), check.Must(span.Decode(at, next, entry))))
			at = next
		}
		commitsAfter := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			check.Equal(t, check.Must(session.Receive(t.Context())).Position.Index(), at.Index())
			check.Equal(t, time.Since(began), want)
		}
		flood := func() {
			send(9 << 20)
			send(9 << 20)
			commitsAfter(0)
		}
		send(1)
		commitsAfter(0)
		send(9 << 20)
		commitsAfter(time.Second)
		flood()
		flood()
		send(1)
		commitsAfter(50 * time.Millisecond)
		send(1)
		commitsAfter(time.Second)

		flood()
		send(1)
		var trickle sync.WaitGroup
		trickle.Go(func() {
			for range 33 {
				time.Sleep(30 * time.Millisecond)
				send(1)
			}
		})
		committed := check.Must(session.Receive(t.Context())).Position
		trickle.Wait()
		check.Equal(t, []uint64{committed.Index(), at.Index()}, []uint64{44, 44}) // a trickle with no lull waits for the interval
	})
}
