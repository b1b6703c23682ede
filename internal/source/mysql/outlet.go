package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/connector/mapping"
	"github.com/logplayer/logplayer/span"
)

// An outlet turns a table's rows, with all of their columns, into the mutations that the log gets. It is for one goroutine.
type outlet struct {
	*mapping.Mapper
	where *choose.Condition
	hider *choose.Hider // nil if no column is hidden
	// isUsed tells the columns that are sent or tested.
	isUsed []bool
	// placing has the columns of the log that choose a row's partition, if a collation makes some of their values equal.
	placing []collated
	weights []byte
}

// A collated is a column whose text compares under a collation, or with "" any other.
type collated struct {
	place     int
	collation string
}

// newOutlet fails if the table's rows cannot be sent as its placement says.
func (s *Source) newOutlet(name string, d *tableDetail, p connector.Placement) (o *outlet, err error) {
	filter := s.Filter(p.Filter)
	if filter.Fingerprint() != p.Filter || d.HashKey != s.HashKeyOf(filter) {
		return nil, errors.New("its filters have changed")
	}
	if p.Column != "" && !slices.ContainsFunc(d.Shape.Columns, func(c column) bool { return c.Name == p.Column }) {
		return nil, problem.Errorf("it has no column %q to be sharded by", p.Column).Fix("Correct its shard_by")
	}
	if err := d.Shape.unfiltered(filter, p); err != nil {
		return nil, err
	}
	o = &outlet{isUsed: make([]bool, len(d.Shape.Columns))}
	if filter.Hides() {
		o.hider = choose.NewHider(s.HashKey())
	}
	var columns []span.Column
	for i, c := range d.Shape.Columns {
		logged, treatment := span.Column{Name: c.Name, ID: c.ID, Required: c.Required, LogicalType: c.typ().Logical(), MySQLType: c.Type, MySQLCollation: c.Collation}, c.treatment(filter)
		if treatment == omitted {
			continue
		} else if treatment == hashed {
			logged.LogicalType, logged.MySQLType, logged.MySQLCollation = "string", "char(64)", "ascii_bin"
		}
		if o.hider != nil {
			o.hider.Send(i, treatment == hashed)
		}
		columns, o.isUsed[i] = append(columns, logged), true
	}
	if columns == nil {
		return nil, problem.Errorf("its filters leave no column").Fix("Leave the table out")
	}
	schema, err := span.NewSchema(name, columns, d.Shape.Key)
	if err != nil {
		return nil, err
	}
	o.Mapper = mapping.New(schema, p)
	o.findPlacing(p)
	return o, o.compileWhere(filter, d.Shape)
}

func (o *outlet) findPlacing(p connector.Placement) {
	places := o.Encoder.KeyColumns()
	if p.Column != "" {
		places = []int{slices.IndexFunc(o.Columns, func(c span.Column) bool { return c.Name == p.Column })}
	}
	if !p.Everywhere && slices.ContainsFunc(places, func(i int) bool { return o.Columns[i].MySQLCollation != "" }) {
		for _, i := range places {
			o.placing = append(o.placing, collated{i, o.Columns[i].MySQLCollation})
		}
	}
}

func (o *outlet) compileWhere(filter choose.Filter, s shape) (err error) {
	var inputs []choose.Input
	for _, name := range filter.WhereColumns() {
		in := choose.Input{Name: name, Place: s.tested(name), Parse: choose.AsText}
		if in.Place >= 0 {
			o.isUsed[in.Place] = true
			switch logical := s.Columns[in.Place].typ().Logical(); {
			case logical == "boolean":
				in.Parse = choose.AsBoolean
			case logical == "short" || logical == "integer" || logical == "long":
				in.Parse = choose.AsInteger
			case logical == "float" || logical == "double" || strings.HasPrefix(logical, "decimal"):
				in.Parse = choose.AsFloat
			}
		}
		inputs = append(inputs, in)
	}
	if filter.Where != "" {
		o.where, err = choose.NewCondition(filter.Where, inputs)
	}
	return err
}

// place puts the mutation for a row of the log where any row goes that is equal under its collations.
func (o *outlet) place(ctx context.Context, texts *texts, m span.Mutation, row sqlrow.Row) (_ span.Mutation, err error) {
	if o.placing == nil || row[o.placing[0].place] == nil {
		return m, nil
	}
	o.weights, err = texts.appendWeights(ctx, o.weights[:0], row, o.placing)
	return m.InPartition(connector.PartitionOf(o.weights)), err
}

// defaults returns an alter's, for the text forms that old rows get in some columns, by their ids.
func (o *outlet) defaults(s shape, values map[uint32][]byte) []byte {
	row := make(sqlrow.Row, len(s.Columns))
	for i, c := range s.Columns {
		row[i] = values[c.ID]
	}
	var added []int
	for i, c := range o.Columns {
		if _, isAdded := values[c.ID]; isAdded {
			added = append(added, i)
		}
	}
	if added == nil {
		return nil
	}
	return o.Encoder.AppendColumns(nil, o.hider.Apply(row), added)
}
