package delta

import (
	"fmt"
	"maps"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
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
	m := *d.metadata
	m.Configuration = map[string]string{}
	maps.Copy(m.Configuration, d.Configuration)
	for field, name := range renamed {
		m.Configuration[renamedPrefix+name] = field
	}
	return named, define(d.protocol, &m), nil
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
