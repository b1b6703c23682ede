package recovery

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestTurnGoesToWhoIsCloseBehindAndOtherwiseInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, release := turns{free: 1}, make(chan struct{})
		var order []uint64
		var wg sync.WaitGroup
		for _, index := range []uint64{0, 90_000, 5, 89_990, 89_000} {
			wg.Go(func() {
				check.OK(t, turns.take(t.Context(), place{index, 10}, func() error {
					<-release
					order = append(order, index)
					return nil
				}))
			})
			synctest.Wait()
		}
		close(release)
		wg.Wait()
		check.Equal(t, order, []uint64{0, 89_000, 89_990, 90_000, 5})
		check.Equal(t, turns.free, 1)
	})
}
