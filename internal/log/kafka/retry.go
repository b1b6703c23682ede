package kafka

import (
	"cmp"
	"context"

	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

func retryRequest(ctx context.Context, try func(context.Context) error) error {
	return driver.Retry(ctx, requestTimeout, try, errUnusableTopic)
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
	first, err := driver.FirstAnswer(ctx, &l.attempts, int(requestTimeout/driver.HedgeAfter), func(int) (a answer, _ error) {
		// Cancelling the slower attempt would close a connection that other requests share.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		a.value, a.err = request(ctx)
		return a, nil
	})
	return first.value, cmp.Or(err, first.err)
}
