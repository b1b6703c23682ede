package kafka

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A target is worth a word once it lacks this share of what Kafka keeps.
const retainedShare = 0.5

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
			s.Advice += fmt.Sprintf(". Kafka keeps an entry for %v, whether or not the target has it", r.Age)
		}
		return
	}
	left, warning := math.Inf(1), ""
	if age := s.GetPendingAgeSeconds(); r.Age >= 0 {
		left = r.Age.Seconds() - age
		if age > retainedShare*r.Age.Seconds() {
			warning = fmt.Sprintf("Kafka keeps an entry for %v, and the oldest that it lacks is %v old. ", r.Age, time.Duration(age)*time.Second)
		}
	}
	if bytes := float64(s.GetPending()) * r.IndexBytes; r.Bytes >= 0 {
		if growth := (entriesPerSecond - s.GetEntriesPerSecond()) * r.IndexBytes; growth > 0 || bytes >= float64(r.Bytes) {
			left = min(left, (float64(r.Bytes)-bytes)/max(growth, 1))
		}
		if bytes > retainedShare*float64(r.Bytes) {
			warning = fmt.Sprintf("Kafka keeps %s of the log, and it lacks about %s. ", limit.Size(r.Bytes), limit.Size(int64(bytes)))
		}
	}
	if !math.IsInf(left, 1) {
		s.SecondsUntilTrimmed = new(max(left, 0))
	}
	if warning != "" {
		s.Advice = strings.TrimSuffix("Retention will soon reach it: "+warning+raise+". "+s.GetAdvice(), ". ")
	}
}
