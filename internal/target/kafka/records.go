package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A change is a mutation with what its records need.
type change struct {
	span.Mutation
	table         *table
	index         []byte // its entry's, in decimal
	part          int    // its entry's
	loggedAt, now time.Time
	copied        bool
	// replaces is the delete that comes before a put, if the two are one update and isReplacing.
	replaces    span.Mutation
	isReplacing bool
}

// encode adds a span's records to the batch, and sends that whenever it is full.
func (p *producer) encode(ctx context.Context, s span.Span) error {
	c := change{now: time.Now()}
	for e := range s.Entries() {
		c.index, c.loggedAt = strconv.AppendUint(nil, e.Index(), 10), e.Time()
		if p.Debezium {
			c.part, _ = e.Part()
		}
		if err := p.encodeEntry(ctx, s, e, &c); err != nil {
			if refusal, ok := errors.AsType[refusal](err); ok {
				p.rejected = e.Index()
				return shard.Reject(refusal.error)
			}
			return err
		}
	}
	return nil
}

// A refusal is the error for a mutation that cannot be written.
type refusal struct{ error }

func (p *producer) encodeEntry(ctx context.Context, s span.Span, e span.Entry, c *change) error {
	isHeld := false // c has a delete that waits for its put, which may be another partition's
	for m := range e.Mutations() {
		c.isReplacing = isHeld && m.Ordinal() == c.Ordinal()+1 && m.Op() == span.OpPut && m.Table() == c.Table() && m.SchemaID() == c.SchemaID()
		if c.isReplacing {
			c.replaces = c.Mutation
		} else if isHeld {
			if err := p.add(c); err != nil {
				return err
			}
		}
		if c.table == nil || m.Table() != c.Table() {
			c.table = p.tables[m.Table()]
		}
		c.Mutation, c.copied, isHeld = m, isCopied(s, &m), false
		if c.table == nil || p.leavesOut(s, &m, c.table.isWritten) {
			continue
		}
		if c.table.schema != m.SchemaID() {
			schema, _ := e.Schema(m)
			p.useSchema(c.table, schema, kindOf(schema))
		}
		c.table.isWritten = c.table.isWritten || !p.isRehearsing
		if m.Replaced() && c.table.envelope != nil {
			isHeld = true
			continue
		}
		if err := p.add(c); err != nil {
			return err
		}
		if err := p.sendIfFull(ctx); err != nil {
			return err
		}
	}
	if isHeld {
		c.isReplacing = false
		return p.add(c)
	}
	return nil
}

func (p *producer) useSchema(t *table, schema span.Schema, kind tableKind) {
	message, _ := schema.Message()
	t.schema, t.message, t.envelope = schema.ID(), []byte(message), nil
	if p.Debezium && kind.FromSource {
		t.envelope = debezium.NewTable(schema, p.debeziumOptions(string(t.name), kind.FromMySQL))
	}
}

func (p *producer) add(c *change) (err error) {
	switch {
	case c.Op() > span.OpTruncate || c.Op() == span.OpAdd && c.table.envelope != nil:
		err = fmt.Errorf("it has the op %v, which its records cannot have", c.Op())
	case c.table.envelope != nil:
		err = withRemedy(p.addEvents(c))
	default:
		err = p.addPlain(c)
	}
	if err == nil {
		return nil
	}
	cause, remedy := problem.Split(err)
	failure := problem.Errorf("table %q: %s", c.Table(), cause)
	if remedy == "" {
		return refusal{failure.Cause}
	}
	return refusal{failure.Fix("%s", remedy)}
}

var opHeaders = [...][]byte{span.OpPut: []byte("put"), span.OpDelete: []byte("delete"), span.OpAdd: []byte("add"), span.OpTruncate: []byte("truncate")}

// addPlain writes a truncate to every partition, so that each has it in order with its own keys.
func (p *producer) addPlain(c *change) error {
	r := kgo.Record{Key: c.Key(), Value: c.Value()}
	switch {
	case c.Partial():
		return errors.New("an update leaves out a large value")
	case c.Op() == span.OpDelete && r.Key != nil || c.Op() == span.OpTruncate:
		r.Value = nil
	case r.Value == nil: // which would be a tombstone
		r.Value = []byte{}
	}
	r.Headers = p.filling.withHeaders(
		kgo.RecordHeader{Key: "logplayer.table", Value: c.table.name}, kgo.RecordHeader{Key: "logplayer.op", Value: opHeaders[c.Op()]},
		kgo.RecordHeader{Key: "logplayer.index", Value: c.index}, kgo.RecordHeader{Key: "logplayer.message", Value: c.table.message})
	if c.Op() != span.OpTruncate {
		return p.addRecord(c, &r)
	}
	for partition := range c.table.partitions {
		if err := p.addTo(c, &r, partition); err != nil {
			return err
		}
	}
	return nil
}

// javaPartitioner hashes a key with murmur2. It keeps no state for records that have one.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// addRecord keeps a table's records that have no key in one partition, and so in order.
func (p *producer) addRecord(c *change, r *kgo.Record) error {
	if c.table.partitions == 1 {
		return p.addTo(c, r, 0)
	}
	keyed := kgo.Record{Key: r.Key}
	if r.Key == nil {
		keyed.Key = c.table.name
	}
	return p.addTo(c, r, javaPartitioner.Partition(&keyed, c.table.partitions))
}

func (p *producer) addTo(c *change, r *kgo.Record, partition int) error {
	const framing, headerFraming = 128, 8 // at least what a batch of one record adds, and a header
	t, size := c.table.topic, framing+len(r.Key)+len(r.Value)
	for _, h := range r.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	switch {
	case size > t.maxBatch && size > maxBatch:
		return fmt.Errorf("a record has %s, over the limit of %s", limit.Size(size), limit.Size(maxBatch))
	case size > t.maxBatch:
		return problem.Errorf("a record has %d bytes, and topic %s takes %d", size, t.name, t.maxBatch).
			Fix("Raise that topic's max.message.bytes to %d or more, and the target goes on", size)
	case r.Key == nil && strings.Contains(t.policy, "compact") && c.Op() == span.OpTruncate:
		return problem.Errorf("a truncate has no key, and topic %s is compacted", t.name).
			Fix("Set that topic's cleanup.policy to delete. Or give the target `truncates: false`, and the topic keeps the old rows")
	case r.Key == nil && strings.Contains(t.policy, "compact"):
		return problem.Errorf("a record has no key, and topic %s is compacted", t.name).Fix("Set that topic's cleanup.policy to delete")
	}
	r.Topic, r.Partition = t.name, int32(partition)
	p.filling.records = append(p.filling.records, *r)
	p.filling.size += size + recordBytes
	return nil
}
