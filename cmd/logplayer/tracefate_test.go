package main

import (
	"testing"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestFateOfEntryFiveAfterMoves(t *testing.T) {
	const done, refused, undone, unsure = pb.Outcome_OUTCOME_DONE, pb.Outcome_OUTCOME_REFUSED, pb.Outcome_OUTCOME_UNDONE, pb.Outcome_OUTCOME_UNSPECIFIED
	moved := func(from, to uint64, outcome pb.Outcome) move {
		return move{&pb.AuditRecord{From: &pb.Position{LogId: 1, Index: from}, To: &pb.Position{LogId: 1, Index: to}, Outcome: outcome}, true}
	}
	skip, otherLog, otherTimeline := moved(4, 5, done), moved(9, 7, done), moved(9, 7, done)
	otherLog.From.LogId, otherLog.fromThisHistory, otherTimeline.fromThisHistory = 2, false, false
	seeded := func(to uint64, outcome pb.Outcome) move {
		m := moved(1<<62, to, outcome)
		m.Action, m.From.LogId, m.fromThisHistory = pb.Action_ACTION_RESEED, 2, false
		return m
	}
	for name, c := range map[string]struct {
		want  string
		moves []move
	}{
		"none":                     {fateApplied, nil},
		"on either side":           {fateApplied, []move{moved(3, 4, done), moved(5, 6, done)}},
		"a skip":                   {fateSkipped, []move{skip}},
		"a seek, then a skip":      {fateSkipped, []move{moved(0, 8, done), moved(8, 9, done)}},
		"refused":                  {fateApplied, []move{moved(4, 5, refused)}},
		"undone":                   {fateApplied, []move{moved(4, 5, undone)}},
		"unconfirmed":              {fatePerhapsSkipped, []move{moved(4, 5, unsure)}},
		"unconfirmed, then again":  {fateSkipped, []move{moved(4, 5, unsure), skip}},
		"taken back":               {fateApplied, []move{skip, moved(9, 4, done)}},
		"not far enough back":      {fateSkipped, []move{skip, moved(9, 5, done)}},
		"perhaps taken back":       {fatePerhapsSkipped, []move{skip, moved(9, 0, unsure)}},
		"not taken back":           {fateSkipped, []move{skip, moved(9, 0, refused)}},
		"reseeded, skipped again":  {fateSkipped, []move{skip, moved(9, 0, done), skip}},
		"found before it, later":   {fateApplied, []move{skip, moved(2, 3, unsure)}},
		"from further, other log":  {fateSkipped, []move{otherLog}},
		"from a forgotten history": {fatePerhapsSkipped, []move{otherTimeline}},
		"a snapshot that has it":   {fateInSnapshot, []move{skip, seeded(5, done)}},
		"a snapshot before it":     {fateApplied, []move{skip, seeded(4, done)}},
		"one before it, unsure":    {fateApplied, []move{skip, seeded(4, unsure)}},
		"a snapshot, a later skip": {fateInSnapshot, []move{seeded(7, done), moved(7, 8, done)}},
		"a snapshot, then the log": {fateApplied, []move{seeded(7, done), moved(9, 0, done)}},
	} {
		if got, _ := (tracedTarget{Mutations: 1, Index: new(uint64(9))}).fate(5, c.moves); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got, _ := (tracedTarget{Mutations: 2, sourceless: 1, Index: new(uint64(9))}).fate(5, []move{seeded(7, done)}); got != fateSkipped {
		t.Errorf("a message before a snapshot: got %q", got)
	}
}
