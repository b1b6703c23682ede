package kafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
)

// A checkpoint is the source's own part of that in the log.
//
// The runner's offset is not the sum of these offsets, since one partition may be far ahead while another is behind.
// It is the sum of the partitions' ends at the latest time by which the log has all of the topic. Ends only rise, so a
// sum that has reached a fence is of a later time than the fence.
type checkpoint struct {
	Topic string `json:"topic_id"`
	// Next has each partition's first offset that the log lacks, and Epochs the leader epoch of the one before, or -1.
	Next   []int64 `json:"offsets"`
	Epochs []int32 `json:"leader_epochs"`
}

func offsetOf(ends []int64) connector.Offset {
	sum := connector.Offset(1)
	for _, end := range ends {
		sum += connector.Offset(end)
	}
	return sum
}

func (c checkpoint) clone() checkpoint {
	return checkpoint{c.Topic, slices.Clone(c.Next), slices.Clone(c.Epochs)}
}

func (c *checkpoint) addPartition(next int64) {
	c.Next, c.Epochs = append(c.Next, next), append(c.Epochs, -1)
}

// startOver keeps the offsets that the topic still has, so that no record is appended twice. A partition that was cut
// short has other records from where its stored epoch ends, and goes back there.
func (c checkpoint) startOver(t topic, epochEnds map[int]int64, atEnd bool) checkpoint {
	next := checkpoint{Topic: t.id.String()}
	for p, start := range t.starts {
		switch {
		case c.Topic == next.Topic && p < len(c.Next):
			common := c.Next[p]
			if end, isKnown := epochEnds[p]; isKnown {
				common = min(common, end)
			}
			start = min(max(common, start), t.ends[p])
		case c.Topic == "" && atEnd:
			start = t.ends[p]
		}
		next.addPartition(start)
	}
	return next
}

// mismatch returns why a topic cannot be followed from the checkpoint, or nil. A partition that is new starts at 0.
func (c checkpoint) mismatch(t topic) error {
	if t.id.String() != c.Topic {
		return errRemade
	}
	for p, start := range t.starts {
		var next int64
		if p < len(c.Next) {
			next = c.Next[p]
		}
		if next < start {
			return connector.LastingBreakf("partition %d now starts at offset %d, and the log lacks its records from %d on: retention has passed the source, or they were deleted", p, start, next)
		}
	}
	return nil
}

var errRemade = connector.LastingBreakf("the topic is not the one that it has followed: that was deleted and made again, or this is another cluster")

// lag returns how many offsets lie between the checkpoint and some ends.
func (c checkpoint) lag(ends []int64) (lag uint64) {
	for p, end := range ends {
		if p < len(c.Next) {
			end -= c.Next[p]
		}
		lag += uint64(max(end, 0))
	}
	return lag
}

func (c checkpoint) String() string {
	if len(c.Next) > 4 {
		return words.Count(len(c.Next), "partition")
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Next), "[]"), " ", ",")
}
