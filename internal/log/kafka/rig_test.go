//go:build kafka

package kafka

import (
	"context"
	"log"
	"log/slog"
	"os"
	"sync"
	"testing"

	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

// cluster has one broker, which the tests share.
var cluster *kafkatest.Cluster

func TestMain(m *testing.M) {
	dir := check.Must(os.MkdirTemp("", "logplayer-kafkalog-"))
	defer os.RemoveAll(dir)
	var err error
	cluster, err = kafkatest.Start(context.Background(), dir, kafkatest.Options{Brokers: 1})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Stop()
	m.Run()
}

func open(t *testing.T, seeds, topic string) *Log {
	l := check.Must(Open(Options{Access: driver.Access{URL: driver.URL{Brokers: seeds, Topic: topic}}, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { l.Close() })
	return l
}

// write begins a term that runs until the test ends.
func write(t *testing.T, l *Log) *Term {
	term, _ := writeUntilKilled(t, l)
	return term
}

// writeUntilKilled also returns a function that ends the term as a crash would, with no last save.
func writeUntilKilled(t *testing.T, l *Log) (term *Term, kill func()) {
	check.OK(t, l.createTopics(t.Context()))
	term, err := l.begin(t.Context())
	check.OK(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { term.fail(term.commitAll(ctx, ctx)) })
	running.Go(func() { term.fail(term.readBack(ctx)) })
	kill = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		term.close()
	})
	t.Cleanup(kill)
	return term, kill
}
