package verify

import (
	"context"
	"errors"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A store such as a Delta table keeps a row's values and not its bytes. It is compared like any other, once it has brought
// each row of the source and each mutation of the log into its own form.

// takeRows is takeSnapshot for such a store.
func (c *comparison) takeRows(ctx context.Context) (_ map[string]*pb.Position, err error) {
	log, err := c.Log.Describe(ctx, 0)
	if err != nil {
		return nil, err
	}
	c.rows, err = c.Rows()
	if err != nil {
		return nil, err
	}
	c.Incomparable = map[string]error{}
	c.receiver = adapt.Receiver{Abilities: span.Abilities{Migrates: c.rows.Tables() != nil}, Repairs: c.Repairs}
	return map[string]*pb.Position{log.Name: rpc.FromPosition(c.rows.Position())}, c.rows.Each(ctx, "", func(table string, key, value []byte) error {
		r := rowRecord(span.Put(table, key, value))
		r.table = table
		return c.spill.add(r)
	})
}

func rowRecord(m span.Mutation) record {
	switch {
	case m.Key() != nil:
		return record{op: m.Op(), key: m.Key(), value: digest(m.Value())}
	case m.Op() == span.OpDelete:
		return record{kind: counted, key: keylessKey(m.Value()), delta: -1}
	}
	return record{kind: counted, key: keylessKey(m.Value()), delta: 1}
}

func (c *comparison) replayRow(index uint64, schema span.Schema, m span.Mutation) error {
	if c.receiver.Migrates && schema.ID() != 0 && !schema.Registered() { // its present rows are compared with the source
		return nil
	}
	if c.Incomparable[m.Table()] != nil {
		return nil
	}
	table := m.Table()
	m, err := c.rows.Normalize(index, schema, m)
	if errors.Is(err, connector.ErrIncomparable) {
		c.Incomparable[strings.Clone(table)] = err
		return nil
	} else if err != nil {
		return err
	}
	if m.Op() == span.OpTruncate {
		c.show(m.Table(), c.newVersion(true))
		return nil
	}
	r := rowRecord(m)
	r.count, r.version = c.count, c.shownVersion(m.Table())
	return c.spill.add(r)
}

// RowsAsView returns a store's side of a comparison with a source.
func RowsAsView(rows connector.StoredRows) connector.View { return rowsView{rows} }

type normalized struct {
	Origin
	connector.Normalizer
}

func (n normalized) Each(ctx context.Context, f func(m span.Mutation, leftOut bool) error) error {
	schemas := span.Schemas{}.With(n.Schemas()...)
	return n.Origin.Each(ctx, func(m span.Mutation, leftOut bool) (err error) {
		if schema, _ := schemas.Get(m.SchemaID()); m.Op() == span.OpPut && !leftOut {
			m, err = n.Normalize(schema, m)
		}
		if err != nil {
			return err
		}
		return f(m, leftOut)
	})
}

type rowsView struct{ rows connector.StoredRows }

func (v rowsView) Position() span.Position { return v.rows.Position() }

func (v rowsView) Normalize(schema span.Schema, put span.Mutation) (span.Mutation, error) {
	return v.rows.Normalize(0, schema, put)
}

func (v rowsView) Each(ctx context.Context, schema span.Schema, f func(key, value []byte) error) error {
	return v.rows.Each(ctx, schema.Table(), func(_ string, key, value []byte) error { return f(key, value) })
}

func (v rowsView) OtherTypes(_ context.Context, schema span.Schema) (others []string, _ error) {
	if err := v.rows.Unfit(schema); err != nil {
		others = append(others, "is not as in the source: "+err.Error())
	}
	return others, nil
}

// Others has none, since the tables of no source are compared with the log.
func (rowsView) Others(context.Context) ([]string, error) { return nil, nil }

func (rowsView) Close() {}
