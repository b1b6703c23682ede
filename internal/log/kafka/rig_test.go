//go:build kafka

package kafka

import (
	"context"
	"log"
	"log/slog"
	"os"
	"sync"
	"testing"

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
	l := check.Must(Open(Options{URL: check.Must(ParseURL("kafka://" + seeds + "/" + topic)), Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { l.Close() })
	return l
}

// write begins a term that commits until the test ends.
func write(t *testing.T, l *Log) *Term {
	check.OK(t, l.createTopics(t.Context()))
	term, err := l.begin(t.Context())
	check.OK(t, err)
	var committer sync.WaitGroup
	committer.Go(func() { term.fail(term.commitAll(t.Context())) })
	t.Cleanup(func() {
		committer.Wait()
		term.close()
	})
	return term
}
