package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// flushEvery is set for the broker and not the topic, so that it covers the transaction log too.
	flushEvery   = "log.flush.interval.messages"
	adminTimeout = 30 * time.Second
)

// System returns the broker syncing every write, or at its default.
func (b *Broker) System(syncs bool) system.System {
	name := "Kafka, not syncing"
	if syncs {
		name = "Kafka, syncing"
	}
	return system.System{Name: name, Syncs: syncs, Start: func(ctx context.Context, s *system.Session) error {
		topic, err := b.NewTopic(ctx, s, syncs)
		if err != nil {
			return err
		}
		s.LogFiles = append(s.LogFiles, filepath.Join(b.dir, "__transaction_state-*", "*.log"))
		return Connect(ctx, s, b.addr, topic)
	}}
}

// NewTopic makes a topic that lasts as long as a session, with a partition for each shard.
func (b *Broker) NewTopic(ctx context.Context, s *system.Session, syncs bool) (topic string, err error) {
	if err := b.setSyncing(ctx, syncs); err != nil {
		return "", err
	}
	b.topics++
	topic = fmt.Sprint("turn", b.topics)
	if _, err := b.admin.CreateTopic(ctx, int32(s.Shards), 1, nil, topic); err != nil {
		return "", err
	}
	s.Defer(func() error { return b.deleteTopic(ctx, topic) })
	s.Processes.Server, s.LogFiles = b.server.Pid(), []string{filepath.Join(b.dir, topic+"-*", "*.log")}
	return topic, nil
}

// Count returns how many records a topic has.
func (b *Broker) Count(ctx context.Context, topic string) (records int, err error) {
	ends, err := b.admin.ListEndOffsets(ctx, topic)
	ends.Each(func(end kadm.ListedOffset) { records += int(end.Offset) })
	return records, cmp.Or(err, ends.Error())
}

// Connect gives a session a transactional producer and consumers, for a topic that has a partition for each shard.
func Connect(ctx context.Context, s *system.Session, addr, topic string) error {
	consumers := role.New(&Consumers{Board: s.Board.Path(), Addr: addr, Topic: topic, Count: s.Shards})
	if err := consumers.Start(ctx); err != nil {
		return err
	}
	s.DeferStop(consumers.Kill)
	p, err := newProducer(addr, topic, s.Shape)
	if err != nil {
		return err
	}
	s.DeferStop(p.client.Close)
	s.Producer, s.Processes.Receivers, s.JVM = p, []int{consumers.Pid()}, true

	// The first transaction waits for leaders and a coordinator, which is no part of any warm-up.
	first, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	_, _, err = p.client.ProducerID(first)
	return err
}

func (b *Broker) setSyncing(ctx context.Context, syncs bool) error {
	change := kadm.AlterConfig{Op: kadm.DeleteConfig, Name: flushEvery}
	if syncs {
		change = kadm.AlterConfig{Op: kadm.SetConfig, Name: flushEvery, Value: new("1")}
	}
	responses, err := b.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{change})
	for _, response := range responses {
		err = cmp.Or(err, response.Err)
	}
	if err != nil {
		return fmt.Errorf("cannot change %s: %w", flushEvery, err)
	}
	return await(ctx, "the broker to take "+flushEvery, func() (bool, error) {
		brokers, err := b.admin.DescribeBrokerConfigs(ctx, 1)
		for _, broker := range brokers {
			for _, c := range broker.Configs {
				if c.Key == flushEvery {
					return (c.MaybeValue() == "1") == syncs, nil
				}
			}
		}
		return false, err
	})
}

func (b *Broker) deleteTopic(ctx context.Context, topic string) error {
	if _, err := b.admin.DeleteTopic(ctx, topic); err != nil {
		return err
	}
	return await(ctx, "the files of a deleted topic to go", func() (bool, error) {
		left, err := filepath.Glob(filepath.Join(b.dir, topic+"-*"))
		return len(left) == 0, err
	})
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, adminTimeout, errors.New("gave up waiting for "+what))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond, nil); err != nil {
			return err
		}
	}
}
