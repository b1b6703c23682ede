package delta

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A reshaping takes the rows of a source's table through a migration. Delta can rename or drop a column in place only with
// column mapping, which many readers lack, so all but an added column of nulls writes the files again.
type reshaping struct {
	span.Alteration
	after    span.Schema
	from, to shape
	defaults map[string]jsontext.Value
	// earlier has, for each of the new columns, its place among the old ones or -1.
	earlier []int
}

// migrate gives a draft with no pending rows the schema of an alter.
func (d *draft) migrate(ctx context.Context, f *rowFiles, a span.Alteration, after span.Schema, o Options) (err error) {
	r := &reshaping{Alteration: a, after: after}
	r.to, err = d.definition.shapeAnew(after.Table(), after, o)
	if err != nil {
		return reject(after.Table(), withOwnRemedy(err))
	}
	if len(d.files) == 0 {
		d.definition = r.to.definition
		return nil
	}
	r.from, err = d.definition.shapeAsIs(a.Before)
	if err == nil {
		err = r.plan()
	}
	if err != nil {
		return reject(after.Table(), needsReseed("it cannot follow its source's migration: %w", err))
	}
	if r.keepsFiles() {
		extras := slices.DeleteFunc(d.definition.rowColumns(), func(c column.Field) bool { return !record.IsReserved(c.Name) })
		next, err := r.to.definition.withColumns(extras)
		if err == nil && (next.SchemaString != d.definition.SchemaString || !maps.Equal(next.Configuration, d.definition.Configuration)) {
			d.definition = next
		}
		return err
	}
	return r.rewrite(ctx, f, d)
}

func (r *reshaping) plan() error {
	if r.Defaults != nil {
		if err := json.Unmarshal(r.Defaults, &r.defaults); err != nil {
			return err
		}
	}
	maps.DeleteFunc(r.defaults, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	before := r.Before.Columns()
	for i, c := range r.after.Columns() {
		old, _ := r.Previous(c)
		at := slices.IndexFunc(before, func(other span.Column) bool { return other.Name == old.Name })
		r.earlier = append(r.earlier, at)
		if at >= 0 && !holdsAll(r.to.Fields[i].Type, r.from.Fields[at].Type) {
			return fmt.Errorf("column %q is %v, and cannot become %v", c.Name, r.from.Fields[at].Type, r.to.Fields[i].Type)
		}
	}
	return nil
}

func holdsAll(to, from column.Type) bool {
	if to.Kind == column.Array && from.Kind == column.Array {
		return holdsAll(to.Fields[0].Type, from.Fields[0].Type)
	}
	isTimestamp := func(t column.Type) bool { return t.Kind.IsTime() && t.Kind != column.Date }
	// PostgreSQL gives a timestamp a zone, or takes it away, without a rewrite only in UTC.
	return to.String() == from.String() || column.Widens(from, to) || isTimestamp(from) && isTimestamp(to)
}

// keepsFiles reports whether the migration leaves each old column and partition as it is, and adds only nulls.
func (r *reshaping) keepsFiles() bool {
	from, to := r.from.definition, r.to.definition
	if len(r.defaults) > 0 || len(r.Relabels) > 0 || len(r.to.Fields) < len(r.from.Fields) {
		return false
	}
	for i, old := range r.from.Fields {
		if next := r.to.Fields[i]; r.earlier[i] != i || next.Name != old.Name || next.String() != old.String() || to.fieldIn(old.Name) != from.fieldIn(old.Name) {
			return false
		}
	}
	return slices.Equal(from.partitionItems(), to.partitionItems()) && slices.Equal(r.from.key, r.to.key)
}

func (r *reshaping) rewrite(ctx context.Context, f *rowFiles, d *draft) error {
	columns := append(slices.Clip(r.to.definition.rowColumns()), record.Rescued)
	load := parquetfile.Load{Batch: column.NewBatch(columns), Columns: map[string]*column.Vector{}}
	load.Columns[record.Rescued.Name] = load.Batch.Column(record.Rescued.Name)
	for i, at := range r.earlier {
		if at >= 0 {
			load.Columns[r.from.Fields[at].Name] = load.Batch.Column(r.to.Fields[i].Name)
		}
	}
	decoder, err := r.to.NewDecoder(load.Batch)
	if err != nil {
		return err
	}
	load.Added = func(first int) error { return r.complete(load.Batch, decoder, first) }
	return d.rewriteAll(ctx, f, r.to.definition, load)
}

// rewriteAll gives the draft another definition, and the rows that a load makes of its files.
func (d *draft) rewriteAll(ctx context.Context, f *rowFiles, next *definition, load parquetfile.Load) error {
	inputs, err := d.inputs(ctx, f, oldestFirst(maps.Values(d.files)))
	if err != nil {
		return err
	}
	*d = *newDraft(next, nil)
	return f.pour(ctx, inputs, load, func() error { return d.write(ctx, f, load.Batch, nil) })
}

// repartition gives a draft with no pending rows the partitions that the target now asks for.
func (d *draft) repartition(ctx context.Context, f *rowFiles, o Options) error {
	next, err := d.definition.withOnly(d.definition.rowColumns()...).partitionedBy(o)
	if err != nil {
		return reject(d.definition.Configuration[tableProperty], withOwnRemedy(err))
	}
	return d.rewriteAs(ctx, f, next, nil)
}

// rewriteAs is rewriteAll for a definition that has all of the draft's columns, some perhaps changed.
func (d *draft) rewriteAs(ctx context.Context, f *rowFiles, next *definition, changes []parquetfile.Change) error {
	batch := column.NewBatch(next.rowColumns())
	load := parquetfile.Load{Batch: batch, Columns: column.ByName(batch.Columns), Added: func(int) error { return nil }}
	for _, c := range changes {
		load.Columns[c.From.Name] = batch.Column(c.To.Name)
	}
	return d.rewriteAll(ctx, f, next, load)
}

// complete gives the rows from one on their new labels and the defaults. It also decodes what was rescued again, under
// the columns' new names and types.
func (r *reshaping) complete(b *column.Batch, decoder record.Decoder, first int) error {
	before, after, rescued := r.Before.Columns(), r.after.Columns(), b.Column(record.Rescued.Name)
	for _, relabel := range r.Relabels {
		if i := slices.IndexFunc(after, func(c span.Column) bool { return c.Name == relabel.Column }); i >= 0 {
			replaceLabel(b.Column(r.to.Fields[i].Name), first, b.Len(), relabel)
		}
	}
	patchFor := func(values map[string]jsontext.Value) (patch []byte) {
		for i, c := range after { // in the order of a source's rows, which is that of what is rescued from them
			value := r.defaults[c.Name]
			if r.earlier[i] >= 0 {
				value = values[before[r.earlier[i]].Name]
			}
			if value != nil {
				patch = slices.Concat(patch, []byte(","), mustMarshal(c.Name), []byte(":"), value)
			}
		}
		if patch != nil {
			patch = append(patch, '}')
			patch[0] = '{'
		}
		return patch
	}
	usual := patchFor(nil)
	for row := first; row < b.Len(); row++ {
		patch := usual
		if rescued.Valid(row) {
			patch = patchFor(rescuedFields(rescued, row))
			rescued.Clear(row, column.Unset)
		}
		if patch != nil {
			if err := decoder.Decode(patch, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func replaceLabel(v *column.Vector, from, to int, r span.Relabel) {
	for slot := from; slot < to; slot++ {
		switch {
		case !v.Valid(slot):
		case v.Kind == column.Array:
			first, n := v.Items(slot)
			replaceLabel(v.Children[0], first, first+n, r)
		case v.Kind == column.String && string(v.Bytes(slot)) == r.From:
			v.SetBytes(slot, []byte(r.To))
		}
	}
}
