package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/retry"
)

// retryRequest repeats a request that fails while a broker is down, a leader changes, or a broker has yet
// to hear of a new topic.
func retryRequest(ctx context.Context, try func(context.Context) error) error {
	return retryRequestFor(ctx, requestTimeout, try)
}

func retryRequestFor(ctx context.Context, limit time.Duration, try func(context.Context) error) (err error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if failure := try(limited); failure == nil || err == nil || limited.Err() == nil { // a cause says more than the deadline
			err = failure
		}
		if err == nil || isPermanent(err) || retry.Sleep(limited, retryEvery, nil) != nil {
			break
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("no broker answers within %v", limit)
	}
	return err
}

// isPermanent reports whether an error will last until an operator acts.
func isPermanent(err error) bool {
	return errors.Is(err, errUnusableTopic) || errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.TransactionalIDAuthorizationFailed)
}
