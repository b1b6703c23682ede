package verify_test

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/verify"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Entry i adds a 1 in the i-th decimal place, so the sum spells how often each was applied.
func digits(index uint64) []span.Mutation {
	return []span.Mutation{span.Add("t", []byte("sum"), []int64{1: 1, 10, 100, 1000, 10000}[index])}
}

func moved(action pb.Action, outcome pb.Outcome, from span.Position, to uint64) *pb.AuditRecord {
	return &pb.AuditRecord{Action: action, Outcome: outcome, From: rpc.FromPosition(from), To: rpc.FromPosition(spantest.At(to))}
}

func TestTheReplayFollowsOperatorsMoves(t *testing.T) {
	const done, seekAction = pb.Outcome_OUTCOME_DONE, pb.Action_ACTION_SEEK
	type moves = []*pb.AuditRecord
	seek := func(from, to uint64) *pb.AuditRecord { return moved(seekAction, done, spantest.At(from), to) }
	with := func(outcome pb.Outcome) *pb.AuditRecord { return moved(seekAction, outcome, spantest.At(1), 2) }
	for name, c := range map[string]struct {
		moves moves
		base  uint64
		sum   int // 0 if it cannot be known
		start verify.Start
	}{
		"a pause":                       {moves: moves{{Action: pb.Action_ACTION_PAUSE, Outcome: done}}, sum: 11111},
		"a skip":                        {moves: moves{seek(1, 2)}, sum: 11101},
		"forwards from nothing":         {moves: moves{moved(seekAction, done, span.Position{}, 3)}, sum: 11000},
		"backwards":                     {moves: moves{seek(4, 2)}, sum: 12211},
		"backwards over a skip":         {moves: moves{seek(1, 2), seek(3, 0)}, sum: 11212},
		"a reseed after a skip":         {moves: moves{seek(1, 2), moved(pb.Action_ACTION_RESEED, done, spantest.At(4), 0)}, sum: 11111},
		"refused":                       {moves: moves{with(pb.Outcome_OUTCOME_REFUSED)}, sum: 11111},
		"undone":                        {moves: moves{with(pb.Outcome_OUTCOME_UNDONE)}, sum: 11111},
		"unanswered, and then repeated": {moves: moves{with(pb.Outcome_OUTCOME_UNSPECIFIED), seek(1, 2)}, sum: 11101},
		"unanswered":                    {moves: moves{with(pb.Outcome_OUTCOME_UNSPECIFIED)}, start: verify.Moved},
		"from another selector":         {moves: moves{moved(seekAction, done, spantest.At(2).Under(7), 2)}, start: verify.Moved},
		"back to what is trimmed since": {moves: moves{seek(4, 1)}, base: 2, start: verify.Trimmed},
	} {
		t.Run(name, func(t *testing.T) {
			log := madeLog{base: c.base, end: 5, entry: digits}
			result, found, err := runMoved(t, log, at(5), c.moves, fmt.Sprint("t sum ", c.sum))
			check.OK(t, err)
			check.Equal(t, found, nil)
			check.Equal(t, result.Start, c.start)
			check.Equal(t, result.Unchecked == 1, c.sum == 0)

			_, found, err = runMoved(t, log, at(5), c.moves, fmt.Sprint("t sum ", c.sum+10))
			check.OK(t, err)
			check.Equal(t, len(found) == 1, c.sum != 0)
		})
	}
}
