package delta

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

const (
	// partitionProperty has the target's partition_by, as the table was laid out for it.
	partitionProperty = "logplayer.partitionBy"
	// derivedPrefix and a partition column's name make the property that says what it is derived from, such as day(at).
	derivedPrefix = partitionProperty + "."
)

// A Partitioning is the items of a target's partition_by.
type Partitioning []partitionItem

// A partitionItem is a column, or a period of a column's times.
type partitionItem struct{ period, column string }

// periods have the layouts of their values, which are in UTC.
var periods = map[string]string{"month": "2006-01", "day": time.DateOnly, "hour": "2006-01-02-15"}

var periodOfColumn = regexp.MustCompile(`^(\w+)\((.+)\)$`)

// Add parses one item.
func (p *Partitioning) Add(text string) error {
	item := parsePartitionItem(text)
	switch {
	case item.period != "" && periods[item.period] == "" || item.column == "":
		return fmt.Errorf("%.100q is neither a column, nor month(COLUMN), day(COLUMN) or hour(COLUMN)", text)
	case slices.Contains(*p, item):
		return fmt.Errorf("%q is there twice", text)
	}
	*p = append(*p, item)
	return nil
}

func parsePartitionItem(text string) partitionItem {
	if match := periodOfColumn.FindStringSubmatch(text); match != nil {
		return partitionItem{strings.ToLower(match[1]), strings.TrimSpace(match[2])}
	}
	return partitionItem{column: text}
}

func (i partitionItem) String() string {
	if i.period == "" {
		return i.column
	}
	return i.period + "(" + i.column + ")"
}

func (p Partitioning) String() string {
	texts := make([]string, len(p))
	for i, item := range p {
		texts[i] = item.String()
	}
	return strings.Join(texts, ", ")
}

// isLaidOutFor reports whether the table has the partitions that a target asks for.
func (d *definition) isLaidOutFor(p Partitioning) bool {
	return d.Configuration[partitionProperty] == p.String() || len(p) > 0 && strings.Join(d.PartitionColumns, ", ") == p.String()
}

// partitionedBy returns the definition of a table that has no partitions yet, with those of a target. Each table of a
// lake gets those whose columns it has, as long as its files are left with one.
func (d *definition) partitionedBy(o Options) (_ *definition, err error) {
	if len(o.PartitionBy) == 0 {
		return d, nil
	}
	var names []string
	for _, item := range o.PartitionBy {
		i := slices.IndexFunc(d.columns, func(c column.Field) bool { return c.Name == item.column || d.fieldIn(c.Name) == item.column })
		if o.isOfLake && (i < 0 || item.period == "" && len(names)+1 == len(d.columns)) {
			continue
		} else if i < 0 {
			return nil, problem.Errorf("it has no column %q to be partitioned by", item.column).Fix("%s", changePartitionBy)
		}
		item.column = d.columns[i].Name
		name, err := item.nameFor(d.columns[i], d.columns)
		if err == nil && item.period != "" {
			derived := column.Field{Name: name, Type: column.Type{Kind: column.String}}
			if item.period == "day" {
				derived.Kind = column.Date
			}
			d, err = d.with(derivedPrefix+name, item.String()).withColumns([]column.Field{derived})
		}
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	m := *d.with(partitionProperty, o.PartitionBy.String()).metadata
	m.PartitionColumns = names
	return define(d.protocol, &m), nil
}

const changePartitionBy = "Change the target's partition_by, and reload"

// nameFor returns the name of the item's partition column, or why the column that it names cannot give one.
func (i partitionItem) nameFor(c column.Field, all []column.Field) (string, error) {
	name, fits := c.Name, c.Kind <= column.Long || c.Kind == column.String || c.Kind == column.Date
	if i.period != "" {
		name, fits = c.Name+"_"+i.period, c.Kind.IsTime() && (c.Kind != column.Date || i.period != "hour")
	}
	switch {
	case !fits && c.Kind.IsTime() && i.period == "":
		return "", problem.Errorf("it would have a partition for each instant of %q", c.Name).Fix("In the target's partition_by, write day(%s)", c.Name)
	case !fits:
		return "", problem.Errorf("it cannot be partitioned by %v, since that column is a %v", i, c.Kind).Fix("%s", changePartitionBy)
	case i.period != "" && slices.ContainsFunc(all, func(other column.Field) bool { return column.Fold(other.Name) == column.Fold(name) }):
		return "", problem.Errorf("it cannot be partitioned by %v, since it has a column %q already", i, name).Fix("%s", changePartitionBy)
	}
	return name, nil
}

// isDerived reports whether a column is a period of another.
func (d *definition) isDerived(name string) bool { return d.Configuration[derivedPrefix+name] != "" }

// isPartitionedBy reports whether a column decides a row's partition.
func (d *definition) isPartitionedBy(name string) bool {
	return slices.ContainsFunc(d.partitionItems(), func(item partitionItem) bool { return item.column == name })
}

// partitionItems returns one for each partition column.
func (d *definition) partitionItems() (items Partitioning) {
	for _, name := range d.PartitionColumns {
		if d.isDerived(name) {
			items = append(items, parsePartitionItem(d.Configuration[derivedPrefix+name]))
		} else {
			items = append(items, partitionItem{column: name})
		}
	}
	return items
}

// A part is the rows of a batch that are in one partition.
type part struct {
	values partition
	rows   []int32
}

// split groups some of a batch's rows by their partitions. Nil stands for all rows, also in a part.
func (d *definition) split(b *column.Batch, rows []int32) (parts []*part, err error) {
	count := len(rows)
	if rows == nil {
		count = b.Len()
	}
	items := d.partitionItems()
	if len(items) == 0 && count > 0 {
		return []*part{{rows: rows}}, nil
	}
	vectors, texts, byKey := make([]*column.Vector, len(items)), make([]string, len(items)), map[string]*part{}
	for i, item := range items {
		vectors[i] = b.Column(item.column)
	}
	var key []byte
	for row := range count {
		if rows != nil {
			row = int(rows[row])
		}
		key = key[:0]
		for i, item := range items {
			texts[i], err = d.partitionValue(item, vectors[i], row)
			if err != nil {
				return nil, err
			}
			key = append(strconv.AppendInt(key, int64(len(texts[i])), 10), ':')
			key = append(key, texts[i]...)
		}
		p := byKey[string(key)]
		if p == nil {
			p = &part{values: partition{}}
			for i, name := range d.PartitionColumns {
				p.values[name] = nil
				if texts[i] != "" {
					p.values[name] = new(texts[i])
				}
			}
			byKey[string(key)] = p
			parts = append(parts, p)
		}
		p.rows = append(p.rows, int32(row))
	}
	return parts, nil
}

// partitionValue returns "" for null. The vector may be nil.
func (d *definition) partitionValue(item partitionItem, v *column.Vector, row int) (text string, err error) {
	switch {
	case v == nil || !v.Valid(row):
	case item.period != "" && v.Kind == column.Date:
		return time.Unix(int64(int32(v.U32[row]))*column.SecondsPerDay, 0).UTC().Format(periods[item.period]), nil
	case item.period != "":
		return time.UnixMicro(int64(v.U64[row])).UTC().Format(periods[item.period]), nil
	default:
		text = v.Text(row)
		if text == "" && d.Configuration[partitionProperty] != "" { // in another engine's table it does become null, as in Spark
			return "", fmt.Errorf("%w: the partition column %q has an empty string, which Delta would read as null", column.ErrMissingValue, v.Name)
		}
	}
	if text == "" && v != nil && v.Required {
		return "", fmt.Errorf("%w: %q is required, and has no value", column.ErrMissingValue, v.Name)
	}
	return text, nil
}

// storedColumns returns the vectors that a data file has.
func (d *definition) storedColumns(vectors []*column.Vector) []*column.Vector {
	return slices.DeleteFunc(slices.Clone(vectors), func(v *column.Vector) bool {
		return slices.Contains(d.PartitionColumns, v.Name) || record.IsReserved(v.Name) && column.Find(d.columns, v.Name) < 0
	})
}

// fillPartition gives the rows of a batch from one on the value that their file has for a partition column.
func fillPartition(v *column.Vector, value *string, from, to int) error {
	for row := from; row < to && value != nil && *value != ""; row++ {
		switch v.Kind {
		case column.String:
			v.SetBytes(row, []byte(*value))
		case column.Boolean:
			if *value == "true" {
				v.U32[row] = 1
			}
		default:
			if err := v.SetText(row, []byte(*value)); err != nil {
				return fmt.Errorf("its value for the partition column %q: %w", v.Name, err)
			}
		}
		v.State[row] = column.Set
	}
	return nil
}
