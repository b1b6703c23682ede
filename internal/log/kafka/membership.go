package kafka

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/notify"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

// memberPrefix starts the client id of each daemon in the group. Its address follows.
const memberPrefix = driver.ClientID + "@"

// WriterAddress returns the address of the daemon that writes the log, or "" if Kafka cannot tell right now.
func (l *Log) WriterAddress(ctx context.Context) string {
	groups, _ := kadm.NewClient(l.shared).DescribeGroups(ctx, l.writerID()) // after an error it has no members
	for _, member := range groups[l.writerID()].Members {
		assigned, isConsumer := member.Assigned.AsConsumer()
		address, named := strings.CutPrefix(member.ClientID, memberPrefix)
		if named && isConsumer && len(assigned.Topics) > 0 {
			return address
		}
	}
	return ""
}

// A membership tracks whether the consumer group has assigned the state topic's partition to this daemon.
type membership struct {
	topic   string
	mu      sync.Mutex
	changed notify.Cond
	why     error // nil while it has the partition
}

func (s *membership) set(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.why = why
	s.changed.Broadcast()
}

func (s *membership) state() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.why
}

// await returns once the state differs from the known one, or ctx has ended.
func (s *membership) await(ctx context.Context, known error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.changed.Wait(ctx, &s.mu, func() bool { return s.why != known }) //nolint:errorlint // identity is what matters
}

func (s *membership) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(added[s.topic]) > 0 {
		s.why = nil
	} else if s.why != nil {
		s.why = ErrStandby
	}
	s.changed.Broadcast()
}

func (s *membership) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	if len(taken[s.topic]) > 0 {
		s.set(ErrElecting)
	}
}

// OnGroupManageError is a hook of franz-go's.
func (s *membership) OnGroupManageError(err error) {
	s.set(fmt.Errorf("it is out of its group: %w", err))
}

// confirmMembership asks the coordinator whether this daemon is still in the group. A daemon that was frozen may not
// have heard yet that it was removed, and would otherwise fence its successor.
func (l *Log) confirmMembership(ctx context.Context, member *kgo.Client) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group = l.writerID()
	request.MemberID, request.Generation = member.GroupMetadata()
	response, err := request.RequestWith(ctx, member)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrElecting, err)
	}
	return nil
}
