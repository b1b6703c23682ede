package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/retry"
)

// CheckState returns the notes that the next writer would begin with, or why it would refuse them.
// It returns none for a log that has had no writer, and may be called while there is one.
func (l *Log) CheckState(ctx context.Context) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTime)
	defer cancel()
	for tries := 0; ; tries++ {
		s, err := l.readState(ctx, l.shared)
		if errors.Is(err, errNoTopic) && s.log.topic != "" {
			if s.log.end > 0 {
				return nil, l.errStateless()
			}
			return nil, nil
		}
		if err == nil {
			_, err = l.checkLoss(s)
		}
		// A transaction's markers reach its two topics at different moments.
		if !errors.Is(err, errStateLost) || s.notes[lossNote] != nil || tries == maxFailures || retry.Sleep(ctx, retryEvery, nil) != nil {
			return s.notes, err
		}
	}
}

// CheckTopicRights tells whether this daemon may read a topic that exists, and write it if it has to.
func (l *Log) CheckTopicRights(ctx context.Context, topic string, write bool) error {
	return insist(ctx, func(ctx context.Context) error {
		response, err := askAnyBroker(ctx, l, func(ctx context.Context) (*kmsg.MetadataResponse, error) {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
			return request.RequestWith(ctx, l.shared)
		})
		if err != nil {
			return err
		} else if len(response.Topics) != 1 {
			return errMalformed
		}
		allowed := response.Topics[0].AuthorizedOperations
		switch {
		case response.Topics[0].ErrorCode != 0:
			return fmt.Errorf("topic %s: %w", topic, errorOf(response.Topics[0]))
		case allowed == math.MinInt32:
			return fmt.Errorf("topic %s: %w", topic, ErrRightsUnknown)
		case allowed&(1<<kmsg.ACLOperationRead) == 0:
			return fmt.Errorf("its user may not read topic %s", topic)
		case write && allowed&(1<<kmsg.ACLOperationWrite) == 0:
			return fmt.Errorf("its user may not write topic %s", topic)
		}
		return nil
	})
}

// ErrRightsUnknown means that a broker does not say what a user may do.
var ErrRightsUnknown = errors.New("the broker does not say what its user may do")

// CheckCoordinators tells whether this daemon could join the writers' group and commit transactions.
// It asks in the name of a member and a producer that do not exist, which disturbs no writer. Kafka
// looks at the user's rights before it finds that out.
func (l *Log) CheckCoordinators(ctx context.Context) error {
	id := l.URL.writerID()
	err := l.expectRefusal(ctx, kerr.UnknownMemberID, func(ctx context.Context) (int16, error) {
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group, request.MemberID = id, "doctor"
		response, err := request.RequestWith(ctx, l.shared)
		if err != nil {
			return 0, err
		}
		return response.ErrorCode, nil
	})
	if err != nil {
		return fmt.Errorf("cannot use the group %s: %w", id, err)
	}
	err = l.expectRefusal(ctx, kerr.InvalidProducerIDMapping, func(ctx context.Context) (int16, error) {
		request := kmsg.NewPtrEndTxnRequest()
		request.TransactionalID, request.ProducerID = id, math.MaxInt64
		response, err := request.RequestWith(ctx, l.shared)
		if err != nil {
			return 0, err
		}
		return response.ErrorCode, nil
	})
	if err != nil {
		return fmt.Errorf("cannot use the transactional id %s: %w", id, err)
	}
	return nil
}

func (l *Log) expectRefusal(ctx context.Context, refusal *kerr.Error, request func(context.Context) (code int16, err error)) error {
	return insistFor(ctx, coordinatorTime, func(ctx context.Context) error {
		code, err := request(ctx)
		if err != nil || code == refusal.Code {
			return err
		}
		return kerr.ErrorForCode(code)
	})
}
