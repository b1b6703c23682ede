package kafka

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// warnAtShare is the share of Kafka's retention that a target may fall behind by before status warns of it.
const warnAtShare = 0.5

// AdviseOnRetention implements backend.Expirer.
func (l *Log) AdviseOnRetention(ctx context.Context, s *pb.TargetStatus, entriesPerSecond float64) {
	if s.Pending != nil && s.GetPending() == 0 {
		return
	}
	r, err := l.Retention(ctx)
	if err != nil || r.Age < 0 && r.Bytes < 0 {
		return
	}
	const raise = "Get it going, or raise the topic's retention.ms and retention.bytes"
	if s.Pending == nil {
		if s.GetAdvice() != "" && r.Age >= 0 {
			s.Advice = words.Sentences(s.GetAdvice(), fmt.Sprintf("Kafka keeps an entry for %v, whether or not the target has it", r.Age))
		}
		return
	}
	left, warning := math.Inf(1), ""
	if age := s.GetPendingAgeSeconds(); r.Age >= 0 {
		left = r.Age.Seconds() - age
		if age > warnAtShare*r.Age.Seconds() {
			warning = fmt.Sprintf("Kafka keeps an entry for %v, and the oldest that it lacks is %v old. ", r.Age, time.Duration(age)*time.Second)
		}
	}
	if bytes := float64(s.GetPending()) * r.IndexBytes; r.Bytes >= 0 {
		if growth := (entriesPerSecond - s.GetEntriesPerSecond()) * r.IndexBytes; growth > 0 || bytes >= float64(r.Bytes) {
			left = min(left, (float64(r.Bytes)-bytes)/max(growth, 1))
		}
		if bytes > warnAtShare*float64(r.Bytes) {
			warning = fmt.Sprintf("Kafka keeps %s of the log, and it lacks about %s. ", limit.Size(r.Bytes), limit.Size(int64(bytes)))
		}
	}
	if !math.IsInf(left, 1) {
		s.SecondsUntilTrimmed = new(max(left, 0))
	}
	if warning != "" {
		s.Advice = words.Sentences("Retention will soon reach it: "+warning+raise, s.GetAdvice())
	}
}

// Retention returns what the topic's config said a moment ago.
func (l *Log) Retention(ctx context.Context) (Retention, error) {
	r := l.retention.Load()
	if r == nil || time.Since(r.asked) > configPollInterval {
		log, _, err := l.Topics(ctx)
		if err != nil {
			return Retention{}, err
		} else if log.Partitions == 0 {
			return Retention{}, fmt.Errorf("topic %s: %w", log.Name, errNoTopic)
		}
		millis := min(log.Number("retention.ms"), math.MaxInt64/int64(time.Millisecond))
		r = &Retention{Age: time.Duration(millis) * time.Millisecond, Bytes: log.Number("retention.bytes"), asked: time.Now()}
		l.retention.Store(r)
	}
	return Retention{Age: r.Age, Bytes: r.Bytes, IndexBytes: float64(l.bytesRead.Load()) / float64(max(l.indexesRead.Load(), 1))}, nil
}

// configPollInterval is how soon a change of a topic's config is noticed.
const configPollInterval = 5 * time.Second

// Retention is how much of the log Kafka keeps. A limit that is negative is none.
type Retention struct {
	Age   time.Duration
	Bytes int64
	// IndexBytes is the average size of an index, in what this daemon has read.
	IndexBytes float64

	asked time.Time
}
