package kafka

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

// The state topic has a record for each change of a note, under the note's key. Some notes are this
// package's own, and these are the first that it writes.
const (
	formatNote = "format"
	topicNote  = "topic" // the id of the log's topic, in hex
)

// In the first format no schema is ever removed, so their notes tell how many have been added. A log keeps that format,
// which earlier releases can read and write, until a schema is marked as unused. From then on addedNote has the number.
const (
	firstFormat, collectingFormat = "1", "2"
	// addedNote sorts after the schemas' notes, so a reader that has seen it has seen those of its transaction.
	addedNote = "schemas"
)

// checkNote returns an error if a note shows that the state topic has another format, or belongs to another log.
func (l *Log) checkNote(log view, key string, value []byte) error {
	switch {
	case key == formatNote && string(value) != firstFormat && string(value) != collectingFormat:
		return fmt.Errorf("topic %s has format %.20q, and this release reads formats up to %s", l.URL.StateTopic(), value, collectingFormat)
	case key == topicNote && string(value) != hex.EncodeToString(log.id[:]):
		return problem.Errorf("topic %s was deleted and made again, and %s is the state of the old one", l.URL.Topic, l.URL.StateTopic()).
			Fix("To start a new log, delete both")
	}
	return nil
}

// replay passes a topic's records to take, from an offset until the view's end or until enough returns true. It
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

// A storedState is what a writer begins with.
type storedState struct {
	log   view
	last  lastEntry
	notes map[string][]byte
	end   int64 // of the state topic
}

// readState reads the log's end before the notes, so that the notes are at least as new as that end.
func (l *Log) readState(ctx context.Context, client *kgo.Client) (s storedState, err error) {
	s.log, err = l.currentView(ctx, l.URL.Topic)
	if err != nil {
		return storedState{}, err
	}
	state, err := l.currentView(ctx, l.URL.StateTopic())
	if err != nil {
		return s, err
	}
	s.notes, s.end = map[string][]byte{}, state.end
	err = replay(ctx, client, state, new(int64), func(r *kgo.Record) error {
		s.notes[string(r.Key)] = bytes.Clone(r.Value)
		if r.Value == nil {
			delete(s.notes, string(r.Key))
		}
		return l.checkNote(s.log, string(r.Key), r.Value)
	}, never)
	if err != nil {
		return s, err
	}
	if s.notes[topicNote] == nil && s.log.end > 0 {
		return s, l.errMissingState()
	}
	s.last, err = readLastEntry(ctx, client, s.log)
	return s, err
}

func (s storedState) schemaKeys() map[string]bool {
	keys := map[string]bool{}
	for key := range s.notes {
		if strings.HasPrefix(key, txlog.SchemaNotes) {
			keys[key] = true
		}
	}
	return keys
}

// schemasAdded counts those that have been collected too.
func (s storedState) schemasAdded() int {
	return max(len(s.schemaKeys()), int(parseNumberNote(s.notes[addedNote])))
}

func (l *Log) errMissingState() error {
	return problem.Errorf("topic %s has records that %s does not account for", l.URL.Topic, l.URL.StateTopic()).
		Fix("Either they are another program's, or that topic has lost its own. Use a new topic")
}
