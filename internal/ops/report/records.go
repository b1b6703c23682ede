package report

import (
	"github.com/logplayer/logplayer/internal/base/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// RecordCounts is a pb.RecordCounts.
type RecordCounts struct {
	Name        string `json:"name"`
	Rescued     uint64 `json:"rescued"`
	Dead        uint64 `json:"dead"`
	DeadLetters string `json:"dead_letters"`
}

func newRecordCounts(c *pb.RecordCounts) RecordCounts {
	return RecordCounts{c.GetName(), c.GetRescued(), c.GetDead(), c.GetDeadLetters()}
}

// problems are never critical, since the table has asked for its bad records to be set aside.
func (c RecordCounts) problems() []Problem {
	if c.Dead == 0 {
		return nil
	}
	return []Problem{{
		Table: c.Name, Summary: "table " + c.Name + " has " + words.Count(c.Dead, "dead letter"),
		Cause:  "records that did not fit have gone to table " + c.DeadLetters,
		Advice: "That table has each of them with its cause, for a target or a reader to take. Fix the producer, and send them again.",
	}}
}
