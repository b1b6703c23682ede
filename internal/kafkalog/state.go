package kafkalog

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
)

// The state topic has a record for each change of a note, under the note's key. Two notes are this
// package's own, and the first that it writes.
const (
	formatNote = "format"
	format     = "1"
	topicNote  = "topic" // the id of the log's topic, in hex
)

// checkNote tells whether a note rules out that the state is of this log.
func (l *Log) checkNote(log view, key string, value []byte) error {
	switch {
	case key == formatNote && string(value) != format:
		return fmt.Errorf("topic %s has format %.20q, and this release reads format %s", l.URL.StateTopic(), value, format)
	case key == topicNote && string(value) != hex.EncodeToString(log.id[:]):
		return fmt.Errorf("topic %s was deleted and made again, and %s is the state of the old one. To start a new log, delete both", l.URL.Topic, l.URL.StateTopic())
	}
	return nil
}

// replay reads the state topic from an offset, until the view's end or until it has had enough.
func replay(ctx context.Context, client *kgo.Client, state view, offset *int64, take func(*kgo.Record) error, enough func() bool) error {
	for *offset = max(*offset, state.start); *offset < state.end && !enough(); {
		records, next, err := state.fetch(ctx, client, *offset)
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

// A catalog is the notes that readers need, none of which is ever changed or removed.
type catalog struct {
	logID, stateID [16]byte
	offset         int64
	name           string
	schemas        span.Schemas
	count          int
}

// lookUp returns the log's name, and at least so many of its schemas.
func (l *Log) lookUp(ctx context.Context, log view, schemas int) (string, span.Schemas, error) {
	c, err := l.takeCatalog(ctx)
	if err != nil {
		return "", span.Schemas{}, err
	}
	defer func() { l.catalog <- c }()
	enough := func() bool { return c.logID == log.id && c.name != "" && c.count >= schemas }
	// A transaction's markers reach its two topics at different moments.
	for tries := 0; !enough(); tries++ {
		if err := l.readCatalog(ctx, log, c, enough); err != nil {
			return "", span.Schemas{}, err
		}
		if c.name == "" && log.end == 0 {
			return "", span.Schemas{}, errors.New("no daemon has become the log's writer yet")
		} else if !enough() && (tries == maxFailures || retry.Sleep(ctx, retryEvery, nil) != nil) {
			return "", span.Schemas{}, l.errStateless()
		}
	}
	return c.name, c.schemas, nil
}

// Schemas returns all that the log has.
func (l *Log) Schemas(ctx context.Context) (span.Schemas, error) {
	log, _, err := l.describe(ctx, 0)
	if err != nil {
		return span.Schemas{}, err
	}
	c, err := l.takeCatalog(ctx)
	if err != nil {
		return span.Schemas{}, err
	}
	defer func() { l.catalog <- c }()
	if err := l.readCatalog(ctx, log, c, func() bool { return false }); err != nil {
		return span.Schemas{}, l.away(err)
	}
	return c.schemas, nil
}

func (l *Log) takeCatalog(ctx context.Context) (*catalog, error) {
	select {
	case c := <-l.catalog:
		return c, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (l *Log) errStateless() error {
	return fmt.Errorf("topic %s has records that %s does not account for. Either they are another program's, or that topic has lost its own. Use a new topic",
		l.URL.Topic, l.URL.StateTopic())
}

func (l *Log) readCatalog(ctx context.Context, log view, c *catalog, enough func() bool) error {
	state, err := look(ctx, l.shared, l.URL.StateTopic())
	if err != nil {
		return err
	}
	if c.logID != log.id || c.stateID != state.id {
		*c = catalog{logID: log.id, stateID: state.id}
	}
	return replay(ctx, l.shared, state, &c.offset, func(r *kgo.Record) error {
		if key := string(r.Key); key == txlog.NameNote {
			c.name = string(r.Value)
		} else if strings.HasPrefix(key, txlog.SchemaNotes) {
			schema, err := span.DecodeSchema(bytes.Clone(r.Value))
			if _, known := c.schemas.Get(schema.ID()); err == nil && !known {
				c.schemas, c.count = c.schemas.With(schema), c.count+1
			}
			return err
		}
		return l.checkNote(log, string(r.Key), r.Value)
	}, enough)
}
