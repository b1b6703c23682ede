//go:build kafka

package kafkalog

import (
	"log/slog"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/kafkalog/kafkatest"
	"github.com/logplayer/logplayer/internal/limit"
)

// To a daemon, a broker that hears late of a new topic looks like a topic that is made late.
func TestATermWaitsForNewTopics(t *testing.T) {
	cluster := check.Must(kafkatest.Start(t.Context(), t.TempDir(), kafkatest.Options{Brokers: 1}))
	defer cluster.Stop()
	open := func(topic string) *Log {
		l := check.Must(Open(Options{URL: check.Must(ParseURL("kafka://" + cluster.Addrs() + "/" + topic)), Logger: slog.New(slog.DiscardHandler)}))
		t.Cleanup(func() { l.Close() })
		return l
	}
	check.OK(t, open("warm").makeTopics(t.Context())) // a new broker is slow the first time

	l, made := open("late"), make(chan error, 1)
	time.AfterFunc(2*retryEvery, func() { made <- l.makeTopics(t.Context()) })
	term, err := l.begin(t.Context())
	check.OK(t, <-made)
	check.OK(t, err)
	defer term.close()
	check.Equal(t, []int{term.maxEntry, term.maxNote}, []int{limit.Entry, limit.Entry})

	_, err = open("never").begin(t.Context())
	check.Contains(t, err.Error(), "topic never-state: it does not exist")
}

func TestATopicTooSmallForAnyEntryHasALimitOfZero(t *testing.T) {
	check.Equal(t, Topic{Config: map[string]string{"max.message.bytes": "10"}}.MaxEntry(), 0)
}
