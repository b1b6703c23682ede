package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// topicsAtOnce are made with one request.
const topicsAtOnce = 200

// A table is one that a producer has a topic for.
type table struct {
	*topic
	name []byte
	// isWritten means that it has had a record from this log.
	isWritten bool
	hasWarned bool
	// The rest is for the schema of its latest mutation.
	schema   uint64
	message  []byte          // the name of its protobuf message
	envelope *debezium.Table // nil unless its records have one
}

var errRemade = errors.New("a topic was deleted")

// isCopied reports whether a mutation is of a copy, and not a change.
func isCopied(s span.Span, m *span.Mutation) bool { return m.Copied() || connector.IsReseed(s) }

// leavesOut reports whether a mutation is a truncate that is not wanted, or that begins a table's first copy.
func (p *producer) leavesOut(s span.Span, m *span.Mutation, isWritten bool) bool {
	return m.Op() == span.OpTruncate && (p.NoTruncates || !isWritten && isCopied(s, m))
}

// findTopics gives each of a span's tables a topic, and adds the claims that are new. It does so before the
// transaction, which would time out on many.
func (p *producer) findTopics(ctx context.Context, s span.Span) error {
	var names []string
	kinds, previous := map[string]tableKind{}, ""
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if m.Table() == previous || p.tables[m.Table()] != nil {
				previous = m.Table()
				continue
			}
			_, isClaimed := p.claims[keyOf(p.log, m.Table())]
			if _, isListed := kinds[m.Table()]; !isListed && !p.leavesOut(s, &m, isClaimed) {
				previous = strings.Clone(m.Table())
				schema, _ := e.Schema(m)
				names, kinds[previous] = append(names, previous), kindOf(schema)
			}
		}
	}
	if names == nil {
		return nil
	}
	if err := p.checkNames(ctx, names); err != nil {
		return err
	}
	for some := range slices.Chunk(names, topicsAtOnce) {
		topics, err := p.ensure(ctx, p.dataPlan(), p.topicsOf(some)...)
		if errors.Is(err, kerr.InvalidTopicException) { // Kafka also refuses a name that differs from another only by . and _
			return rejectName(err)
		} else if err != nil {
			return err
		}
		for _, name := range some {
			if err := p.claim(name, topics[p.topicOf(name)], kinds[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func kindOf(schema span.Schema) tableKind {
	if schema.ID() == 0 || schema.Registered() {
		return tableKind{}
	}
	return tableKind{FromSource: true, FromMySQL: debezium.IsOfMySQL(schema)}
}

func (p *producer) topicsOf(tables []string) (topics []string) {
	for _, name := range tables {
		topics = append(topics, p.topicOf(name))
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

const renameRemedy = "Leave the table out of the target's `tables`, give it another name with its source's `as`, or change the url's topic"

func rejectName(cause error) error {
	return shard.Reject(problem.Errorf("%w", cause).Fix(renameRemedy))
}

// checkNames rejects a table whose topic is another's, in any log.
func (p *producer) checkNames(ctx context.Context, names []string) error {
	if !p.hasTopicPerTable() {
		return nil
	}
	stored, err := p.reader.read(ctx, p.log)
	if err != nil {
		return err
	}
	owners := map[string]string{}
	for key, c := range stored.claims {
		owners[c.Topic] = key.Table
	}
	for _, name := range names {
		if err := p.checkName(name, owners); err != nil {
			return rejectName(err)
		}
	}
	return nil
}

// checkName adds a table to the owners of topics.
func (t *Target) checkName(table string, owners map[string]string) error {
	topic := t.topicOf(table)
	switch owner, isTaken := owners[topic]; {
	case isTaken && owner != table:
		return fmt.Errorf("the topic of table %q would be %s, which is that of table %q", table, topic, owner)
	case len(topic) > maxTopicName || topic == "." || topic == "..":
		return fmt.Errorf("the topic of table %q would be %s, which Kafka does not allow", table, topic)
	case strings.HasPrefix(topic, "__") || strings.HasPrefix(topic, statePrefix):
		return fmt.Errorf("the topic of table %q would be %s, and such names are Kafka's or LogPlayer's own", table, topic)
	}
	owners[topic] = table
	return nil
}

func (p *producer) claim(name string, t *topic, kind tableKind) error {
	key := keyOf(p.log, name)
	old, isClaimed := p.claims[key]
	if isClaimed && !old.isOf(t.id) {
		return errRemade
	}
	if !isClaimed {
		p.claims[key] = claim{Topic: t.name, ID: t.id[:], tableKind: kind}
		p.addState(key.bytes(), p.claims[key].bytes())
	}
	p.batchLimits.Store(t.name, t.maxBatch)
	p.tables[name] = &table{topic: t, name: []byte(name), isWritten: isClaimed}
	return nil
}

func (p *producer) release(key stateKey) {
	p.addState(key.bytes(), nil)
	delete(p.claims, key)
	delete(p.tables, key.Table)
}

// truncateAll adds a truncate for each table whose records are still there, and releases every claim.
func (p *producer) truncateAll(ctx context.Context) error {
	claims, byTable := maps.Clone(p.claims), map[string]claim{}
	for key, c := range claims {
		p.release(key)
		if !p.NoTruncates {
			byTable[key.Table] = c
		}
	}
	names := slices.Sorted(maps.Keys(byTable))
	topics, err := p.describe(ctx, p.topicsOf(names)...)
	if err != nil {
		return err
	}
	for _, name := range names {
		topic := topics[byTable[name].Topic]
		if topic == nil {
			continue
		}
		p.batchLimits.Store(topic.name, topic.maxBatch)
		c := change{Mutation: span.Truncate(name), table: &table{topic: topic, name: []byte(name)}, index: []byte("0"), now: time.Now()}
		c.loggedAt = c.now
		if schema, err := span.NewSchema(name, nil, nil); err == nil {
			p.useSchema(c.table, schema, byTable[name].tableKind)
		}
		if err := p.add(&c); err != nil {
			return err
		}
	}
	return nil
}
