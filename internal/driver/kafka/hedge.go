package kafka

import (
	"context"
	"sync"
	"time"
)

// HedgeAfter is how long an attempt runs alone before the next is started beside it.
const HedgeAfter = 250 * time.Millisecond

// FirstAnswer makes up to n attempts and returns the first result. The next attempt starts when one
// fails or is slow, so a server that hangs costs little and one that is merely slow still counts. If
// all fail, it returns the first error. Attempts that are still running are left to the group.
func FirstAnswer[T any](ctx context.Context, group *sync.WaitGroup, n int, attempt func(i int) (T, error)) (none T, err error) {
	type outcome struct {
		value T
		err   error
	}
	outcomes := make(chan outcome, n)
	for started, failed := 0, 0; failed < n; {
		var slow <-chan time.Time
		if i := started; i < n {
			group.Go(func() {
				value, err := attempt(i)
				outcomes <- outcome{value, err}
			})
			started++
			slow = time.After(HedgeAfter)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.value, nil
			}
			if failed == 0 {
				err = o.err
			}
			failed++
		case <-slow:
		case <-ctx.Done():
			if err == nil {
				err = context.Cause(ctx)
			}
			return none, err
		}
	}
	return none, err
}
