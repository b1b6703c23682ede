//go:build kafka

package kafka

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

func madeWith(t *testing.T, l *Log) []int {
	check.OK(t, l.createTopics(t.Context()))
	log, state, err := l.existingTopics(t.Context())
	check.OK(t, err)
	return []int{log.Replicas, state.Replicas}
}

func TestALoneBrokerGetsOneReplica(t *testing.T) {
	check.Equal(t, madeWith(t, open(t, cluster.Addrs(), "lone")), []int{1, 1})
}

// Kafka knows nothing of a broker that has never started, so only the URL or its own settings tell of one.
func TestTopicsWaitForBrokersThatHaveNeverStarted(t *testing.T) {
	t.Parallel()
	first := check.Must(kafkatest.Start(t.Context(), t.TempDir(), kafkatest.Options{Brokers: 1, Properties: "offsets.topic.replication.factor=3"}))
	defer first.Stop()
	for cause, l := range map[string]*Log{
		"log.url names 3 brokers":          open(t, cluster.Addrs()+","+strings.Join(check.Must(proc.FreeAddrs(2)), ","), "early"),
		"offsets.topic.replication.factor": open(t, first.Addrs(), "early"),
	} {
		check.Error(t, l.createTopics(t.Context()), cause)
		log, _, err := l.Topics(t.Context())
		check.OK(t, err)
		check.Equal(t, log.Partitions, 0)

		l.Replicas = 1
		check.Equal(t, madeWith(t, l), []int{1, 1})
	}
}
