package kafka

import (
	"bytes"
	"cmp"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/span"
)

// withRemedy adds what to do about a change that the format cannot hold.
func withRemedy(err error) error {
	switch {
	case errors.Is(err, debezium.ErrNoPlaceholder):
		return problem.Errorf("%w", err).Fix("Give the source's table REPLICA IDENTITY FULL. Then: logplayer target reseed %s", connector.TargetName)
	case errors.Is(err, debezium.ErrOverflow):
		return problem.Errorf("%w", err).Fix("Give the target `precise_unsigned: true`, which changes the form of such columns and keys. Then: logplayer target reseed %s", connector.TargetName)
	case errors.Is(err, debezium.ErrUnfit):
		return problem.Errorf("%w", err).Fix("Correct that row in the source. Then: logplayer target reseed %s", connector.TargetName)
	}
	return err
}

// addEvents adds the records that Debezium writes for a change.
func (p *producer) addEvents(c *change) (err error) {
	t := c.table.envelope
	e := debezium.Event{Origin: c.Origin(), Partial: c.Partial(), Row: c.row(), UnixMicro: c.now.UnixMicro()}
	e.Origin.UnixMicro = cmp.Or(e.Origin.UnixMicro, c.loggedAt.UnixMicro())
	before := e.Origin.Before
	switch {
	case c.Op() == span.OpTruncate && c.table.partitions > 1 && p.needsOnePartition():
		return problem.Errorf("topic %s has several partitions, so a consumer could apply a truncate after later rows", c.table.topic.name).
			Fix("Give the target `truncates: false`, and consumers keep the old rows. Or give it `truncates: true` if they can put the two in order")
	case c.Op() == span.OpTruncate:
		e.Op = debezium.Truncate
		return p.addEvent(c, &e, nil, kgo.RecordHeader{})
	case c.Op() == span.OpDelete:
		before = oldRow(c.Mutation)
	case c.isReplacing:
		before = oldRow(c.replaces)
	}
	if before != nil || c.Op() == span.OpDelete {
		p.before, err = t.Read(p.before, before)
		e.Before = p.before
	}
	if err == nil && c.Op() == span.OpPut {
		p.after, err = t.Read(p.after, c.Value())
		e.After = p.after
	}
	switch {
	case err != nil:
		return err
	case c.Op() == span.OpDelete:
		e.Op = debezium.Delete
		return p.addEvent(c, &e, e.Before, kgo.RecordHeader{})
	case c.isReplacing && !bytes.Equal(c.replaces.Key(), c.Key()):
		return p.addKeyChange(c, e)
	case c.copied:
		e.Op = debezium.Read
	case c.isReplacing || c.Updated():
		e.Op = debezium.Update
	default:
		e.Op = debezium.Create
	}
	return p.addEvent(c, &e, e.After, kgo.RecordHeader{})
}

// row numbers the changes of a transaction in their order, since consumers drop repeats by their place in the binlog.
// A part of a large transaction has fewer than 2^20 mutations with origins.
func (c *change) row() int32 {
	return int32(min(int64(max(c.part-1, 0))<<20+int64(c.Ordinal()), math.MaxInt32))
}

// oldRow returns as much as the log has of the row that a delete removes.
func oldRow(m span.Mutation) []byte {
	if before := m.Origin().Before; before != nil {
		return before
	}
	return m.Value()
}

// addKeyChange adds a delete and a create, each of which names the other's key.
func (p *producer) addKeyChange(c *change, e debezium.Event) error {
	oldKey, oldErr := c.table.envelope.AppendKeyPayload(nil, e.Before)
	newKey, newErr := c.table.envelope.AppendKeyPayload(nil, e.After)
	if err := cmp.Or(oldErr, newErr); err != nil {
		return err
	}
	deleted, created := e, e
	deleted.Op, deleted.After, created.Op, created.Before = debezium.Delete, nil, debezium.Create, nil
	if err := p.addEvent(c, &deleted, e.Before, kgo.RecordHeader{Key: "__debezium.newkey", Value: newKey}); err != nil {
		return err
	}
	return p.addEvent(c, &created, e.After, kgo.RecordHeader{Key: "__debezium.oldkey", Value: oldKey})
}

// addEvent takes the key from a row, if there is one. A tombstone follows a delete.
func (p *producer) addEvent(c *change, e *debezium.Event, keyed debezium.Row, header kgo.RecordHeader) error {
	t, b := c.table.envelope, p.filling
	var r kgo.Record
	if keyed != nil && t.HasKey() {
		grown, err := t.AppendKey(b.bytes, keyed)
		if err != nil {
			return err
		}
		r.Key = b.keep(grown)
	}
	grown, err := t.AppendValue(b.bytes, e)
	if err != nil {
		return err
	}
	r.Value = b.keep(grown)
	unconverted := b.keep(t.AppendUnconverted(b.bytes))
	if len(unconverted) > 0 && !c.table.hasWarned {
		c.table.hasWarned = true
		p.logger.Warn("Debezium's format cannot hold a value, so its record has null, and the value is in the header logplayer.unconverted",
			"table", c.Table(), "entry", string(c.index))
	}
	r.Headers = b.withHeaders(header, kgo.RecordHeader{Key: "logplayer.unconverted", Value: unconverted})
	if err := p.addRecord(c, &r); err != nil || e.Op != debezium.Delete {
		return err
	}
	r.Value = nil
	return p.addRecord(c, &r)
}
