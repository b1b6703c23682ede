package record

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/logplayer/logplayer/internal/row/column"
)

// reserved has the folded names of LogPlayer's own columns.
var reserved = func() map[string]bool {
	names := map[string]bool{}
	for _, f := range append(slices.Clip(Metadata), Rescued, Value) {
		names[column.Fold(f.Name)] = true
	}
	return names
}()

// IsReserved reports whether a name is that of one of LogPlayer's own columns, in any case.
func IsReserved(name string) bool { return reserved[column.Fold(name)] }

// pathSeparator is in no name, since names are UTF-8.
const pathSeparator = "\xff"

// A Naming decides which column of a table each field of a format goes to. A field may have
// the name of one of LogPlayer's own columns, or differ from another only by case.
type Naming struct {
	// Columns are those that the table has already.
	Columns []column.Field
	// Renamed has the column of each field that was given another name before, by the field's name.
	Renamed map[string]string
	// Sanitize, if it is set, returns a name without the characters that the table refuses.
	Sanitize func(name string) string
}

// Apply returns the format with its Fields named after their columns, and what is to be added to Renamed.
//
// A field keeps the column that it has. A new one gets its own name if that is free, and otherwise the
// first free one of NAME_2, NAME_3 and so on. The result does not depend on the order of the fields.
// Those inside a struct are named as by NamedInOrder, so nothing has to be remembered about them.
func (n Naming) Apply(f Format) (_ Format, renamed map[string]string) {
	taken, usedByRenamed := map[string]bool{}, map[string]bool{}
	for _, c := range n.Columns {
		taken[column.Fold(c.Name)] = true
	}
	for _, name := range n.Renamed {
		taken[column.Fold(name)], usedByRenamed[name] = true, true
	}
	take := func(name string) bool {
		free := !taken[column.Fold(name)] && !IsReserved(name)
		taken[column.Fold(name)] = true
		return free
	}

	var added, displaced []string
	existing := column.Indexes(n.Columns)
	for _, field := range f.Fields {
		_, exists := existing[field.Name]
		hasColumn := exists && !usedByRenamed[field.Name] && !IsReserved(field.Name)
		if !hasColumn && n.Renamed[field.Name] == "" {
			added = append(added, field.Name)
		}
	}
	slices.Sort(added)
	for _, name := range slices.Backward(added) { // backward, so that a lower-case name gets the first choice
		if n.sanitized(name) != name || !take(name) {
			displaced = append(displaced, name)
		}
	}
	renamed = map[string]string{}
	for _, name := range displaced {
		renamed[name] = n.sanitized(name)
		for number := 2; !take(renamed[name]); number++ {
			renamed[name] = n.sanitized(name) + "_" + strconv.Itoa(number)
		}
	}

	f.Fields, f.members = slices.Clone(f.Fields), map[string]string{}
	for i, field := range f.Fields {
		if name := cmp.Or(n.Renamed[field.Name], renamed[field.Name]); name != "" {
			f.Fields[i].Name = name
			f.members[name] = field.Name
		}
		var present []column.Field
		name := f.Fields[i].Name
		if at, exists := existing[name]; exists {
			present = n.Columns[at].Fields
		}
		inner := Naming{Columns: present, Sanitize: n.Sanitize}
		f.Fields[i].Fields = inner.inOrder(field.Fields, name+pathSeparator, f.members)
	}
	return f, renamed
}

// NamedInOrder returns the format with names that differ by more than case, and are not reserved. Each field gets the
// first of NAME, NAME_2 and so on that no earlier one has. A registered table only ever gains fields at the end, so all
// of its schemas give a field the same name.
func (f Format) NamedInOrder() Format {
	f.members = map[string]string{}
	f.Fields = Naming{}.inOrder(f.Fields, "", f.members)
	return f
}

// inOrder returns the fields at a path with their columns' names, and adds to members those that it has changed.
func (n Naming) inOrder(fields []column.Field, path string, members map[string]string) []column.Field {
	if len(fields) == 0 {
		return fields
	}
	fields = slices.Clone(fields)
	taken, existing := map[string]bool{}, column.Indexes(n.Columns)
	lastNumber := map[string]int{} // so that many names with one stem do not each count up from 2
	for i, field := range fields {
		stem := field.Name
		if _, exists := existing[stem]; !exists {
			stem = n.sanitized(stem)
		}
		name, folded := stem, column.Fold(stem)
		for taken[column.Fold(name)] || path == "" && IsReserved(name) {
			lastNumber[folded] = max(lastNumber[folded], 1) + 1
			name = stem + "_" + strconv.Itoa(lastNumber[folded])
		}
		taken[column.Fold(name)] = true
		if name != field.Name {
			members[path+name] = field.Name
		}
		inner := Naming{Sanitize: n.Sanitize}
		if at, exists := existing[name]; exists {
			inner.Columns = n.Columns[at].Fields
		}
		fields[i].Name, fields[i].Fields = name, inner.inOrder(field.Fields, path+name+pathSeparator, members)
	}
	return fields
}

func (n Naming) sanitized(name string) string {
	if n.Sanitize == nil {
		return name
	}
	return n.Sanitize(name)
}
