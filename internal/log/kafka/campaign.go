package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// sessionTime is the least that brokers allow by default. A writer that dies is replaced after it.
	sessionTime = 6 * time.Second
	heartbeat   = 500 * time.Millisecond
	// A daemon that is chosen and cannot write for this long lets another try.
	resignAfter = 45 * time.Second
	// A term that has committed and lasts this long has worked, so its end begins a new outage.
	workedAfter = 2 * time.Second
	leaveTime   = 2 * time.Second
)

// What a daemon that is not the writer may be told.
var (
	ErrStandby  = problem.Errorf("another daemon is").Fix("Give producers the addresses of all, with commas between")
	ErrChoosing = errors.New("Kafka is choosing one") //nolint:staticcheck // a name
)

// ErrUnable marks an error of Lead that another term would meet too. The daemon then lets another write.
var ErrUnable = errors.New("this daemon's config does not fit the log")

// A Candidate is a daemon that may write the log.
type Candidate interface {
	// Address is where operators reach the daemon. The others of its group can look it up.
	Address() string
	// Lead writes the log until ctx ends or it fails.
	Lead(ctx context.Context, term *Term) error
	// Rest is told why the daemon does not write now, whenever that changes.
	Rest(why error)
}

// Campaign has the candidate lead whenever Kafka chooses it, until ctx ends.
//
// The daemons are a consumer group, and the one that is given the state topic's partition writes. That
// stays where it is while its holder lives, so no two take the log from each other in turn. Safety does
// not rest on it, but on the fence.
func (l *Log) Campaign(ctx context.Context, c Candidate) {
	for backoff := new(retry.Backoff); ; {
		err := l.makeTopics(ctx)
		if err == nil {
			err = l.stand(ctx, c)
		}
		if ctx.Err() != nil {
			return
		}
		c.Rest(err)
		wait := max(backoff.Next(), heartbeat)
		if errors.Is(err, ErrUnable) {
			wait = sessionTime
		}
		_ = retry.Sleep(ctx, wait, nil) // the next round looks at ctx
	}
}

// A seat is a daemon's place in the group.
type seat struct {
	topic   string
	mu      sync.Mutex
	changed notify.Cond
	why     error // nil while it has the partition
}

func (s *seat) set(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.why = why
	s.changed.Broadcast()
}

func (s *seat) state() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.why
}

// await returns once the seat's state is not the one given, or ctx has ended.
func (s *seat) await(ctx context.Context, known error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.changed.Wait(ctx, &s.mu, func() bool { return s.why != known }) //nolint:errorlint // the very one
}

func (s *seat) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(added[s.topic]) > 0 {
		s.why = nil
	} else if s.why != nil {
		s.why = ErrStandby
	}
	s.changed.Broadcast()
}

func (s *seat) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	if len(taken[s.topic]) > 0 {
		s.set(ErrChoosing)
	}
}

// OnGroupManageError is a hook of franz-go's.
func (s *seat) OnGroupManageError(err error) { s.set(fmt.Errorf("it is out of its group: %w", err)) }

// stand joins the group, and returns once it has left.
func (l *Log) stand(ctx context.Context, c Candidate) error {
	s := &seat{topic: l.URL.StateTopic(), why: ErrChoosing}
	life, end := context.WithCancel(context.Background())
	member, err := l.newClient(kgo.WithContext(life), kgo.ClientID(memberPrefix+c.Address()),
		kgo.ConsumerGroup(l.URL.writerID()), kgo.ConsumeTopics(s.topic), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		kgo.SessionTimeout(sessionTime), kgo.RebalanceTimeout(sessionTime), kgo.HeartbeatInterval(heartbeat), kgo.WithHooks(s),
		kgo.OnPartitionsAssigned(s.assigned), kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.revoked))
	if err != nil {
		end()
		return err
	}
	defer func() {
		time.AfterFunc(leaveTime, end)
		member.Close() // which leaves the group, so that a standby need not wait for the session's end
	}()
	member.PauseFetchTopics(s.topic)
	for ctx.Err() == nil {
		if why := s.state(); why != nil {
			c.Rest(why)
			s.await(ctx, why)
		} else if err := l.hold(ctx, c, s, member); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// hold starts one term after another, and returns nil once the partition has gone to another.
func (l *Log) hold(ctx context.Context, c Candidate, s *seat, member *kgo.Client) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { s.await(ctx, nil); cancel(ErrChoosing) })
	c.Rest(ErrChoosing)
	var backoff retry.Backoff
	for worked := time.Now(); ; {
		lasted, err := l.serveTerm(ctx, c, member)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrUnable):
			return err
		case lasted > workedAfter:
			backoff, worked = retry.Backoff{}, time.Now()
		case time.Since(worked) > resignAfter:
			return err
		}
		c.Rest(err)
		_ = retry.Sleep(ctx, backoff.Next(), nil) // the next term looks at ctx
	}
}

func (l *Log) serveTerm(ctx context.Context, c Candidate, member *kgo.Client) (lasted time.Duration, err error) {
	beginning, cancel := context.WithTimeout(ctx, commitTime)
	defer cancel()
	if err := l.confirm(beginning, member); err != nil {
		return 0, err
	}
	t, err := l.begin(beginning)
	if err != nil {
		return 0, err
	}
	defer t.close()
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { t.fail(context.Cause(ctx)) })()
	group.Go(func() error { return t.commitAll(ctx) })
	group.Go(func() error { return t.watchLimits(ctx) })
	group.Go(func() error { return c.Lead(ctx, t) })
	err = group.Wait()
	t.fail(err)
	if t.durable == 0 {
		return 0, err
	}
	return time.Since(began), err
}

// confirm asks whether the daemon is still in the group. One that was frozen has yet to hear that it is
// not, and would fence its successor.
func (l *Log) confirm(ctx context.Context, member *kgo.Client) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group = l.URL.writerID()
	request.MemberID, request.Generation = member.GroupMetadata()
	response, err := request.RequestWith(ctx, member)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrChoosing, err)
	}
	return nil
}
