package kafka

import (
	"log/slog"
	"time"

	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

// Options configure a Log.
type Options struct {
	driver.Access
	// Retain and MaxBytes go into a topic that the log makes. The defaults are a week and no limit.
	Retain   time.Duration
	MaxBytes int64
	// Replicas is for the topics that the log makes. The default is three, or all the brokers of a smaller cluster.
	Replicas int
	// AcceptStateLoss is the index that a writer has named when it found that notes were lost.
	AcceptStateLoss int
	Logger          *slog.Logger
}

// stateTopic returns the name of the topic that has the log's notes.
func (o Options) stateTopic() string { return o.URL.Topic + "-state" }

// writerID is both the transactional id of the log's writers and the group that chooses one.
func (o Options) writerID() string { return "logplayer-" + o.URL.Topic }
