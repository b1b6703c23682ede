package kafka

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// hedgeAfter is how long an attempt runs alone before the next is started beside it.
const hedgeAfter = 250 * time.Millisecond

// firstAnswer makes up to n attempts and returns the first result. The next attempt starts when one
// fails or is slow, so a server that hangs costs little and one that is merely slow still counts. If
// all fail, it returns the first error. Attempts that are still running are left to the group.
func firstAnswer[T any](ctx context.Context, group *sync.WaitGroup, n int, attempt func(i int) (T, error)) (none T, err error) {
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
			slow = time.After(hedgeAfter)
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

// askAnyBroker makes a request that any broker can answer, and repeats it for as long as none has.
// The shared client sends each attempt to the next broker, and one that hangs keeps its turn until
// Kafka has noticed.
func askAnyBroker[T any](ctx context.Context, l *Log, request func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		// An error is an answer too, and ends the attempts. The caller decides whether to try again.
		err error
	}
	first, err := firstAnswer(ctx, &l.attempts, int(requestTimeout/hedgeAfter), func(int) (a answer, _ error) {
		// Cancelling the slower attempt would close a connection that other requests share.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		a.value, a.err = request(ctx)
		return a, nil
	})
	return first.value, cmp.Or(err, first.err)
}
