package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

// CheckState returns the notes that the next writer would start with, or the reason why it would refuse them. It
// returns no notes for a log that has never had a writer. It is safe to call while a writer runs.
func (l *Log) CheckState(ctx context.Context) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	s, err := l.readState(ctx, l.shared)
	switch {
	case errors.Is(err, errNoTopic) && s.log.topic != "" && s.log.end > 0:
		return nil, l.errMissingState()
	case errors.Is(err, errNoTopic) && s.log.topic != "":
		return nil, nil
	case err != nil:
		return nil, err
	}
	return s.Notes(), nil
}

// CheckTopicRights returns an error unless this daemon may read an existing topic and, if write is set, write it.
func (l *Log) CheckTopicRights(ctx context.Context, topic string, write bool) error {
	return retryRequest(ctx, func(ctx context.Context) error {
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

// CheckCoordinators returns an error unless this daemon could join the writers' group and commit transactions. It uses
// a member id and a producer id that do not exist, so it cannot disturb a writer. Kafka checks the user's rights before
// it notices that the ids are unknown.
func (l *Log) CheckCoordinators(ctx context.Context) error {
	id := l.writerID()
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
	return driver.Retry(ctx, coordinatorTimeout, func(ctx context.Context) error {
		code, err := request(ctx)
		if err != nil || code == refusal.Code {
			return err
		}
		return kerr.ErrorForCode(code)
	})
}
