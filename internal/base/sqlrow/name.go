// Package sqlrow has the names and rows of a database's tables as the log spells them, whatever its kind.
package sqlrow

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// A Name is a table as the catalog spells it.
type Name struct{ Schema, Table string }

const part = `([^."\x00]+|"(?:[^"\x00]|"")+")`

var qualified = regexp.MustCompile(`^(?:` + part + `\.)?` + part + `$`)

// ParseName reads SCHEMA.TABLE, or TABLE for one in the given schema. Case is kept. A part that has a dot or a double quote
// is quoted as in SQL.
func ParseName(text, schema string, maxBytes int) (Name, error) {
	m := qualified.FindStringSubmatch(text)
	if m == nil {
		return Name{}, fmt.Errorf(`%q is not a table: expected SCHEMA.TABLE, with "double quotes" around a part that has a dot`, text)
	}
	n := Name{cmp.Or(Unquote(m[1]), schema), Unquote(m[2])}
	if max(len(n.Schema), len(n.Table)) > maxBytes {
		return Name{}, fmt.Errorf("%q has a part of more than %d bytes, which its database would not keep", text, maxBytes)
	}
	return n, nil
}

// Unquote takes SQL's double quotes off a name that has them.
func Unquote(name string) string {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	return name
}

// String returns the name that the table has in the log, which ParseName reads.
func (n Name) String() string {
	spell := func(part string) string {
		if strings.ContainsAny(part, `."`) {
			return Quote(part)
		}
		return part
	}
	return spell(n.Schema) + "." + spell(n.Table)
}

// SQL returns the name for a statement.
func (n Name) SQL() string { return Quote(n.Schema) + "." + Quote(n.Table) }

// Quote returns an identifier in standard SQL, which can have no NUL.
func Quote(name string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(name, "\x00", ""), `"`, `""`) + `"`
}

// Mentions reports whether SQL has a name as a whole word, even if only in a string.
func Mentions(sql, name string) bool {
	return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(name) + `(\W|$)`).MatchString(sql)
}
