package delta

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// When a column cannot have its field's name, a table property records that. Its key is this prefix and the
// column's name, and its value is the field's name. Properties survive a reseed, so the field gets the same column
// again.
const renamedPrefix = "logplayer.column."

// nameColumns returns the format with its fields named after their columns, and a definition that records those
// names. That definition is d if no name is new.
func (d *definition) nameColumns(format record.Format) (record.Format, *definition, error) {
	naming := record.Naming{Columns: d.columns, Renamed: map[string]string{}, Sanitize: column.Sanitize}
	for property, field := range d.Configuration {
		if name, found := strings.CutPrefix(property, renamedPrefix); found {
			naming.Renamed[field] = name
		}
	}
	named, renamed := naming.Apply(format)
	if len(renamed) == 0 {
		return named, d, nil
	}
	if err := d.checkCase(named, renamed); err != nil {
		return named, d, err
	}
	var properties []string
	for field, name := range renamed {
		properties = append(properties, renamedPrefix+name, field)
	}
	return named, d.with(properties...), nil
}

// fieldIn returns the name of the field that goes to a column.
func (d *definition) fieldIn(name string) string {
	return cmp.Or(d.Configuration[renamedPrefix+name], name)
}

// checkCase refuses to add a column id_2 next to another engine's column ID that no field fills. That column was
// almost certainly meant for the field id, and its readers would get nulls.
func (d *definition) checkCase(named record.Format, renamed map[string]string) error {
	if d.createdByUs() {
		return nil
	}
	unfilled, filled := map[string]string{}, column.Indexes(named.Fields)
	for _, c := range d.columns {
		if _, found := filled[c.Name]; !found && !record.IsReserved(c.Name) {
			unfilled[column.Fold(c.Name)] = c.Name
		}
	}
	for field := range renamed {
		if other := unfilled[column.Fold(field)]; other != "" {
			return fmt.Errorf("column %q is %q in the table, and names may not differ by case alone", field, other)
		}
	}
	return nil
}

// namedFormat is nameColumns for a schema, whose ID is 0 for mutations that have none.
func (d *definition) namedFormat(schema span.Schema) (record.Format, *definition, error) {
	if schema.ID() == 0 {
		return record.Untyped, d, nil
	}
	format, err := d.formatOf(schema)
	if err != nil {
		return format, d, err
	}
	return d.nameColumns(format)
}
