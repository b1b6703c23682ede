package kafka

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/wal"
)

// The state topic has a record for each saved change of a note, under the note's key. These two are its first.
const (
	formatNote = "format"
	topicNote  = "topic" // the id of the log's topic, in hex
)

// In the first format, entries and notes were committed together by Kafka's transactions. It is read, and upgraded by
// the first writer.
const firstFormat, format = "1", "2"

func formatNotes(log view) []wal.Note {
	return []wal.Note{{Key: formatNote, Value: []byte(format)}, {Key: topicNote, Value: hex.AppendEncode(nil, log.id[:])}}
}

// checkNote returns an error if a note shows that the state topic has another format, or belongs to another log.
func (l *Log) checkNote(log view, key string, value []byte) error {
	switch {
	case key == formatNote && string(value) != firstFormat && string(value) != format:
		return fmt.Errorf("topic %s has format %.20q, and this release reads formats up to %s", l.stateTopic(), value, format)
	case key == topicNote && string(value) != hex.EncodeToString(log.id[:]):
		return problem.Errorf("topic %s was deleted and made again, and %s is the state of the old one", l.URL.Topic, l.stateTopic()).
			Fix("To start a new log, delete both")
	}
	return nil
}

// replay passes the state topic's records to take, from an offset until the view's end or until enough returns true. It
// advances the offset.
func replay(ctx context.Context, client *kgo.Client, v view, offset *int64, take func(*kgo.Record) error, enough func() bool) error {
	for *offset = max(*offset, v.start); *offset < v.end && !enough(); {
		records, next, err := v.fetch(ctx, client, *offset)
		for i := 0; err == nil && i < len(records); i++ {
			err = take(records[i])
		}
		if err != nil {
			return err
		}
		*offset = next
	}
	return nil
}

func never() bool { return false }

// A storedState is what a writer begins with: the saved notes, and the log's later changes to them.
type storedState struct {
	*partition.State
	log    view
	extent partition.Extent
	// savedEnd is the end of the state topic.
	savedEnd int64
}

// readState writes nothing, and may be called while a writer runs.
func (l *Log) readState(ctx context.Context, client *kgo.Client) (s storedState, err error) {
	s.log, err = l.currentView(ctx, l.URL.Topic)
	if err != nil {
		return storedState{}, err
	}
	saved, err := l.readSaved(ctx, client, &s)
	if err != nil {
		return s, err
	}
	if saved[partition.SavedNote] != nil { // the log's end must be at least as new as the notes
		s.log, err = l.currentView(ctx, l.URL.Topic)
	} else if s.log.end > s.log.start {
		err = checkFirstFormat(ctx, client, s.log, saved)
	}
	if err == nil {
		s.extent, err = l.extentOf(ctx, s.log)
	}
	if err != nil {
		return s, err
	}
	s.State, err = partition.Resume(saved, s.extent, uint64(l.AcceptStateLoss))
	for err == nil && s.Next() < s.log.end {
		var records []*kgo.Record
		var next int64
		records, next, err = s.log.fetch(ctx, client, s.Next())
		if err == nil {
			err = s.Read(records, next)
		}
	}
	return s, l.explain(err)
}

func (l *Log) readSaved(ctx context.Context, client *kgo.Client, s *storedState) (map[string][]byte, error) {
	state, err := l.currentView(ctx, l.stateTopic())
	if err != nil {
		return nil, err
	}
	saved := map[string][]byte{}
	s.savedEnd = state.end
	err = replay(ctx, client, state, new(int64), func(r *kgo.Record) error {
		saved[string(r.Key)] = bytes.Clone(r.Value)
		if r.Value == nil {
			delete(saved, string(r.Key))
		}
		return l.checkNote(s.log, string(r.Key), r.Value)
	}, never)
	if err == nil && saved[topicNote] == nil && s.log.end > 0 {
		return nil, l.errMissingState()
	}
	return saved, err
}

// checkFirstFormat makes sure of a log whose saved notes have format 1. If it ends in a later batch, the state topic has
// lost its upgrade, and the notes must be read from the log's beginning.
func checkFirstFormat(ctx context.Context, client *kgo.Client, log view, saved map[string][]byte) error {
	records, _, err := log.fetch(ctx, client, log.end-1)
	for _, r := range records {
		if parsed, err := partition.Parse(r); err == nil && parsed.Kind != partition.Entry {
			saved[partition.SavedNote] = []byte("0")
		}
	}
	return err
}

// explain adds the remedy to an error in reading the log's notes.
func (l *Log) explain(err error) error {
	switch gap, isGap := errors.AsType[partition.GapError](err); {
	case isGap:
		return problem.Errorf("topic %s has deleted its records from index %d on, and %s lacks their notes, "+
			"so producers and sources could append those entries again", l.URL.Topic, gap.Index, l.stateTopic()).
			Fix("To go on all the same, set log.accept_state_loss to %d, restart, and run `logplayer source recopy` for each source", gap.Index)
	case errors.Is(err, partition.ErrSchemasLost):
		return problem.Errorf("topic %s has lost records, as in an unclean election, and among them %w", l.stateTopic(), partition.ErrSchemasLost).
			Fix("Start a new log, with a new topic and another log.name")
	case err != nil:
		return fmt.Errorf("topic %s: %w", l.URL.Topic, err)
	}
	return nil
}

func (l *Log) errMissingState() error {
	return problem.Errorf("topic %s has records that %s does not account for", l.URL.Topic, l.stateTopic()).
		Fix("Either they are another program's, or that topic has lost its own. Use a new topic")
}
