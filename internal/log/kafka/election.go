package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// sessionTimeout is the shortest session that brokers allow by default. A writer that dies is replaced after this
	// time.
	sessionTimeout = 6 * time.Second
	heartbeat      = 500 * time.Millisecond
	// resignAfter is how long an elected daemon may fail to write before it lets another try.
	resignAfter = 45 * time.Second
	// stableAfter is how long a term that has committed must last to count as a success. A failure after that starts
	// the backoff and resignAfter afresh.
	stableAfter  = 2 * time.Second
	leaveTimeout = 2 * time.Second
)

// These are reasons why a daemon is not the writer. Their text completes the message of rpc.Standby.
var (
	ErrStandby  = problem.Errorf("another daemon is").Fix("Give producers the addresses of all, with commas between")
	ErrElecting = errors.New("Kafka is choosing one") //nolint:staticcheck // a name
)

// ErrConfigMismatch marks an error of Lead that every later term of this daemon would meet too. The daemon then lets
// another write.
var ErrConfigMismatch = errors.New("this daemon's config does not fit the log")

// A Candidate is a daemon that may write the log.
type Candidate interface {
	// Address is where operators reach the daemon. The others of its group can look it up.
	Address() string
	// Lead writes the log until ctx ends or it fails.
	Lead(ctx context.Context, term *Term) error
	// NotLeading is told why the daemon does not write now, whenever that changes.
	NotLeading(why error)
}

// Campaign takes part in the election until ctx ends, and calls the candidate's Lead whenever it is elected.
//
// The daemons form a consumer group, and the member that is assigned the state topic's partition is the writer. The
// assignment stays with a member for as long as that lives, so two daemons never keep taking the log from each other.
// Safety does not depend on the election: of two writers that expect the same place, only one lands there.
func (l *Log) Campaign(ctx context.Context, c Candidate) {
	for backoff := new(retry.Backoff); ; {
		err := l.createTopics(ctx)
		if err == nil {
			err = l.joinGroup(ctx, c)
		}
		if ctx.Err() != nil {
			return
		}
		c.NotLeading(err)
		wait := max(backoff.Next(), heartbeat)
		if errors.Is(err, ErrConfigMismatch) {
			wait = sessionTimeout
		}
		_ = retry.Sleep(ctx, wait, nil) // the next round looks at ctx
	}
}

// joinGroup joins the writers' group and leads whenever this daemon is assigned the partition. It leaves the group
// before it returns.
func (l *Log) joinGroup(ctx context.Context, c Candidate) error {
	s := &membership{topic: l.stateTopic(), why: ErrElecting}
	life, end := context.WithCancel(context.Background())
	member, err := l.NewClient(kgo.WithContext(life), kgo.ClientID(memberPrefix+c.Address()),
		kgo.ConsumerGroup(l.writerID()), kgo.ConsumeTopics(s.topic), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeat), kgo.WithHooks(s),
		kgo.OnPartitionsAssigned(s.assigned), kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.revoked))
	if err != nil {
		end()
		return err
	}
	defer func() {
		time.AfterFunc(leaveTimeout, end)
		// Closing leaves the group, so that a standby need not wait for the session to time out.
		member.Close()
	}()
	member.PauseFetchTopics(s.topic)
	for ctx.Err() == nil {
		if why := s.state(); why != nil {
			c.NotLeading(why)
			s.await(ctx, why)
		} else if err := l.leadWhileAssigned(ctx, c, s, member); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// leadWhileAssigned starts one term after another. It returns nil once the partition has gone to another daemon, and an
// error if this daemon should resign.
func (l *Log) leadWhileAssigned(ctx context.Context, c Candidate, s *membership, member *kgo.Client) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() {
		s.await(ctx, nil)
		cancel(ErrElecting)
	})
	c.NotLeading(ErrElecting)
	var backoff retry.Backoff
	for worked := time.Now(); ; {
		lasted, err := l.serveTerm(ctx, c, member)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrConfigMismatch):
			return err
		case lasted > stableAfter:
			backoff, worked = retry.Backoff{}, time.Now()
		case time.Since(worked) > resignAfter:
			return err
		}
		c.NotLeading(err)
		_ = retry.Sleep(ctx, backoff.Next(), nil) // the next term looks at ctx
	}
}

// serveTerm runs one term until it fails. It returns how long the term lasted, or 0 if it never claimed the log.
func (l *Log) serveTerm(ctx context.Context, c Candidate, member *kgo.Client) (lasted time.Duration, err error) {
	beginning, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := l.confirmMembership(beginning, member); err != nil {
		return 0, err
	}
	t, err := l.begin(beginning)
	if err != nil {
		return 0, err
	}
	defer t.close()
	began := time.Now()
	err = t.run(ctx, func(ctx context.Context) error { return c.Lead(ctx, t) })
	if !t.isClaimed() {
		return 0, err
	}
	return time.Since(began), err
}
