package mysql

import (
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
	// placing has the columns of the log that choose a row's partition, and folded those of them that are text.
	placing, folded []int
	scratch         sqlrow.Row
	foldedText      []byte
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
		switch {
		case treatment == choose.Omitted:
			continue
		case treatment == choose.Hashed:
			logged.LogicalType, logged.MySQLType, logged.MySQLCollation = "string", "char(64)", "ascii_bin"
		case c.mayLackLabels():
			logged.LogicalType, logged.MySQLType = "string", "text"
		}
		if o.hider != nil {
			o.hider.Send(i, treatment == choose.Hashed)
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
	o.placing = o.Encoder.KeyColumns()
	if p.Column != "" {
		o.placing = []int{slices.IndexFunc(o.Columns, func(c span.Column) bool { return c.Name == p.Column })}
	}
	for _, i := range o.placing {
		if !p.Everywhere && o.Columns[i].MySQLCollation != "" {
			o.folded = append(o.folded, i)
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

// place puts a mutation where its row would go if its text were folded. So values that a collation makes equal stay
// together, even if their tables have different collations, and an application can work out their shard.
func (o *outlet) place(m span.Mutation, row sqlrow.Row) span.Mutation {
	if o.folded == nil || row[o.folded[0]] == nil {
		return m
	}
	o.scratch, o.foldedText = append(o.scratch[:0], row...), o.foldedText[:0]
	for _, i := range o.folded {
		start := len(o.foldedText)
		o.foldedText = sqlrow.AppendFolded(o.foldedText, row[i])
		if len(o.foldedText) > start {
			o.scratch[i] = o.foldedText[start:]
		} else {
			o.scratch[i] = row[i][:0]
		}
	}
	if len(o.placing) == 1 {
		return m.InPartition(connector.PartitionOf(o.foldedText))
	}
	return m.InPartition(connector.PartitionOf(o.Encoder.AppendKey(nil, o.scratch)))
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
