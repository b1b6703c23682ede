package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const retryEvery = 50 * time.Millisecond

// Retry repeats a request that fails while a broker is down, a leader changes, or a broker has yet to hear of a new
// topic. It stops at the limit, and at once for an error that is among the permanent ones.
func Retry(ctx context.Context, limit time.Duration, try func(context.Context) error, permanent ...error) (err error) {
	permanent = append(slices.Clip(permanent), kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if failure := try(limited); failure == nil || err == nil || limited.Err() == nil { // a cause says more than the deadline
			err = failure
		}
		if err == nil || IsAny(err, permanent...) || retry.Sleep(limited, retryEvery, nil) != nil {
			break
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("no broker answers within %v", limit)
	}
	return err
}

// IsAny reports whether an error is one of the causes.
func IsAny(err error, causes ...error) bool {
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// Explain says which cluster an error is from, and adds a remedy if it has none and its cause is a well-known one.
func (u URL) Explain(err error) error {
	if err == nil {
		return nil
	}
	explained := problem.Errorf("Kafka at %s: %w", u.Brokers, err)
	_, remedy := problem.Split(err)
	_, fromBroker := errors.AsType[*kerr.Error](err)
	switch {
	case remedy != "":
	case IsAny(err, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState):
		return explained.Fix("Check the mechanism, user and password under sasl")
	case IsAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return explained.Fix("Grant its user that right")
	case !fromBroker && !errors.Is(err, context.Canceled):
		return explained.Fix("Check the brokers' addresses, tls and sasl")
	}
	return fmt.Errorf("Kafka at %s: %w", u.Brokers, err) //nolint:staticcheck // a name
}
