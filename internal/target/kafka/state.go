package kafka

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/span"
)

const stateFormat = 1

// A stateKey is that of a record in the state topic. With no table, the record has a log's position. With one, it has a claim.
type stateKey struct {
	Format int    `json:"format"`
	Log    string `json:"log"`
	Table  string `json:"table,omitempty"`
}

// A claim says that a log has written a table's records to a topic.
type claim struct {
	Topic string `json:"topic"`
	// ID tells the topic from a later one of its name.
	ID []byte `json:"id"`
	tableKind
}

// A tableKind is what a truncate's record needs to know of a table when no schema is at hand.
type tableKind struct {
	FromSource bool `json:"from_source,omitempty"`
	FromMySQL  bool `json:"from_mysql,omitempty"`
}

func (c claim) isOf(id kadm.TopicID) bool { return string(c.ID) == string(id[:]) }

// A state is what the state topic's committed records say.
type state struct {
	positions map[string]span.Position
	claims    map[stateKey]claim
}

func newState() state { return state{map[string]span.Position{}, map[stateKey]claim{}} }

func keyOf(log, table string) stateKey { return stateKey{stateFormat, log, table} }

func (k stateKey) bytes() []byte {
	b, _ := json.Marshal(k) // it has only strings and a number
	return b
}

func (c claim) bytes() []byte {
	b, _ := json.Marshal(c) // likewise
	return b
}

func (s state) apply(r *kgo.Record) error {
	var key stateKey
	if err := json.Unmarshal(r.Key, &key); err != nil || key.Format == 0 {
		return fmt.Errorf("its record at offset %d is not LogPlayer's", r.Offset)
	}
	switch {
	case key.Format != stateFormat:
		return fmt.Errorf("it has format %d, and this release reads format %d", key.Format, stateFormat)
	case key.Table == "" && r.Value == nil:
		delete(s.positions, key.Log)
	case key.Table == "":
		position, err := span.ParsePosition(r.Value)
		s.positions[key.Log] = position
		return err
	case r.Value == nil:
		delete(s.claims, key)
	default:
		var c claim
		err := json.Unmarshal(r.Value, &c)
		s.claims[key] = c
		return err
	}
	return nil
}
