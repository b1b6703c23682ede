package delta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A retyping frees the names of some columns for the types that a table now gives them, after a migration or after it was
// dropped and registered again. Old values are widened in their column if that keeps them exactly, and otherwise move to a column with another name.
type retyping struct {
	log, table string
	changes    []parquetfile.Change
}

// A refusal says why a table's columns may not be given other types.
type refusal struct{ error }

// isRetypable reports whether an error is a mismatch that a retyping may resolve.
func isRetypable(err error) bool {
	m, found := errors.AsType[*schemaMismatch](err)
	return found && m.table.createdByUs()
}

// retype makes the span's definition and files, and those of the table, fit a schema. The writer must
// be the span's only one.
func (f *fileWriter) retype(ctx context.Context, schema span.Schema, at record.Origin) error {
	format, err := f.formatOf(schema)
	if err != nil {
		return refusal{err}
	}
	changes, err := f.definition.changesFor(format, at.Index)
	if err != nil {
		return refusal{err}
	}
	if len(changes) == 0 {
		return nil
	}
	next, err := f.definition.withChanges(changes)
	if err != nil {
		return refusal{err}
	}
	if err := f.finish(ctx); err != nil {
		return err
	}
	clear(f.open)
	step := &retyping{at.Log, schema.Table(), changes}
	if err := step.applyToStaged(ctx, f.stagedFiles); err != nil {
		return err
	}
	f.definition = next
	return f.rewrite.add(ctx, step)
}

// changesFor returns a change for each column whose type is not that of the format's field. The index is that of
// the first entry with the new types.
func (d *definition) changesFor(format record.Format, index uint64) (changes []parquetfile.Change, err error) {
	named, _, err := d.nameColumns(format)
	if err != nil {
		return nil, err
	}
	taken, indexes := map[string]bool{}, column.Indexes(d.columns)
	for _, c := range slices.Concat(d.columns, named.Fields) {
		taken[column.Fold(c.Name)] = true
	}
	for _, field := range named.Fields {
		i, exists := indexes[field.Name]
		if !exists {
			continue
		}
		old := d.columns[i]
		if _, err := column.Union([]column.Field{old}, []column.Field{field}); err == nil {
			continue
		}
		change := parquetfile.Change{From: old, To: field}
		if !column.Widens(old.Type, field.Type) {
			name := fmt.Sprintf("%s_before_%d", old.Name, index)
			change.To = column.Field{Name: name, Type: old.Type}
			for number := 2; taken[column.Fold(change.To.Name)]; number++ {
				change.To.Name = name + "_" + strconv.Itoa(number)
			}
			taken[column.Fold(change.To.Name)] = true
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// withChanges returns the definition that the table has once its files are rewritten.
func (d *definition) withChanges(changes []parquetfile.Change) (*definition, error) {
	if d.Configuration[appendOnly] == "true" {
		return nil, fmt.Errorf("the table has the property %s", appendOnly)
	}
	columns, indexes := slices.Clone(d.columns), column.Indexes(d.columns)
	for _, c := range changes {
		if c.From.Required || d.isPartitionedBy(c.From.Name) {
			return nil, fmt.Errorf("the table requires %q, or is partitioned by it", c.From.Name)
		}
		columns[indexes[c.From.Name]] = c.To
	}
	m := *d.metadata
	m.SchemaString = string(encodeType(column.StructOf(columns...), jsontext.Value(m.SchemaString)))
	next := define(d.protocol, &m)
	return next, next.unwritable
}

// applyToStaged replaces the files that a span has written so far.
func (r *retyping) applyToStaged(ctx context.Context, staged *stagedFiles) error {
	for _, a := range slices.Clone(staged.adds) {
		next, err := r.apply(ctx, a, staged, true)
		if err != nil {
			return err
		}
		if next != a {
			staged.withdraw(ctx, a)
		}
	}
	return nil
}

// maxRewrittenBytes limits a file that is rewritten, since it is in memory twice. Only other engines write larger ones.
const maxRewrittenBytes = 256 << 20

// apply stages a file with the rows of another and the changed columns. It returns the same file if that has none of
// those columns.
func (r *retyping) apply(ctx context.Context, a *add, staged *stagedFiles, dataChange bool) (*add, error) {
	if a.Size > maxRewrittenBytes {
		return nil, refusal{fmt.Errorf("%s is over the limit of %d MiB for a file that is rewritten", a.Path, maxRewrittenBytes>>20)}
	}
	data, err := staged.bucket.Get(ctx, unescapePath(a.Path))
	if err != nil {
		return nil, err
	}
	altered, err := parquetfile.Alter(data, r.changes)
	if err != nil {
		return nil, refusal{fmt.Errorf("cannot rewrite %s: %w", a.Path, err)}
	}
	if altered == nil {
		return a, nil
	}
	name, ours := parseOwnName(a.Path)
	if err := r.checkOwner(data, ours); err != nil {
		return nil, refusal{err}
	}
	layout := foreignLayout
	if ours {
		layout = hash(name.layout + r.String())
	}
	next := &add{PartitionValues: a.PartitionValues, DataChange: dataChange, Stats: alteredStatistics(a.Stats, r.changes)}
	return next, staged.create(ctx, next, layout, altered)
}

// String is the same for retypings that do the same.
func (r *retyping) String() string { return fmt.Sprintf("%q %q %q", r.log, r.table, r.fields()) }

func (r *retyping) fields() (texts []string) {
	for _, c := range r.changes {
		texts = append(texts, column.Format([]column.Field{c.From, c.To}))
	}
	return texts
}

// checkOwner returns an error if a row of another table or log has one of the columns. In a file of ours every row
// has them. Another engine's has all columns of the Delta table, so only a value shows that.
func (r *retyping) checkOwner(data []byte, ours bool) error {
	origin := map[string]string{logColumn: r.log, tableColumn: r.table}
	var matches []uint8 // for each row, how many of those two it has
	err := parquetfile.Scan(data, func(path []string) parquetfile.Visitor {
		want, found := origin[path[0]]
		if !found {
			return nil
		}
		return func(row, _ int, value any) {
			matches = append(matches, make([]uint8, max(row+1-len(matches), 0))...)
			if value == want {
				matches[row]++
			}
		}
	})
	if err != nil {
		return err
	}
	isOthers := func(count uint8) bool { return int(count) < len(origin) }
	shared := ours && slices.ContainsFunc(matches, isOthers)
	if !ours {
		err = parquetfile.Scan(data, func(path []string) parquetfile.Visitor {
			if !slices.ContainsFunc(r.changes, func(c parquetfile.Change) bool { return c.From.Name == path[0] }) {
				return nil
			}
			return func(row, _ int, _ any) { shared = shared || row >= len(matches) || isOthers(matches[row]) }
		})
	}
	if shared {
		return errors.New("rows of another table or log have that column too")
	}
	return err
}
