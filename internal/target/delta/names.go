package delta

import (
	"fmt"
	"maps"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

// A column that could not have its field's name has a property: this prefix and the column's name, with
// the field's name as the value. Properties outlast a reseed, so the field gets the same column again.
const renamedPrefix = "logplayer.column."

// name returns the format with its fields named after their columns, and a definition that remembers
// those names, which is d if none is new.
func (d *definition) name(format record.Format) (record.Format, *definition, error) {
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

// checkCase refuses to add id_2 beside another engine's column ID that no field fills. That column was
// surely meant for the field, and its readers would get nulls.
func (d *definition) checkCase(named record.Format, renamed map[string]string) error {
	if d.ours() {
		return nil
	}
	unfilled, filled := map[string]string{}, column.Places(named.Fields)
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
