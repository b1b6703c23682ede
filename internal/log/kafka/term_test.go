//go:build kafka

package kafka

import (
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// To a daemon, a broker that hears late of a new topic looks like a topic that is made late.
func TestATermWaitsForNewTopics(t *testing.T) {
	check.OK(t, open(t, cluster.Addrs(), "warm").createTopics(t.Context())) // a new broker is slow the first time

	l, made := open(t, cluster.Addrs(), "late"), make(chan error, 1)
	time.AfterFunc(2*retryEvery, func() { made <- l.createTopics(t.Context()) })
	term, err := l.begin(t.Context())
	check.OK(t, <-made)
	check.OK(t, err)
	defer term.close()
	check.Equal(t, []int{term.maxEntry, term.maxNote}, []int{limit.Entry, limit.Entry})

	_, err = open(t, cluster.Addrs(), "never").begin(t.Context())
	check.Contains(t, err.Error(), "topic never-state: it does not exist")
}

func TestATopicTooSmallForAnyEntryHasALimitOfZero(t *testing.T) {
	check.Equal(t, Topic{Config: map[string]string{"max.message.bytes": "10"}}.MaxEntry(), 0)
}
