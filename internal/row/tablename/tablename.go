// Package tablename fills {schema} and {table} in a target's URL from a table's name.
package tablename

import (
	"regexp"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
)

// The placeholders.
const (
	SchemaMark = "{schema}"
	TableMark  = "{table}"
)

// qualified is a name as a source writes it, with double quotes around a part that has a dot or a quote.
var qualified = regexp.MustCompile(`(?s)^([^."]+|"(?:[^"]|"")+")\.(.+)$`)

// Split returns the two parts of a name. The schema of a name that has none is "default".
func Split(name string) (schema, table string) {
	if match := qualified.FindStringSubmatch(name); match != nil {
		return sqlrow.Unquote(match[1]), sqlrow.Unquote(match[2])
	}
	return "default", name
}

// Fill replaces a pattern's placeholders with the escaped parts of a name.
func Fill(pattern, name string, escape func(string) string) string {
	schema, table := Split(name)
	return strings.NewReplacer(SchemaMark, escape(schema), TableMark, escape(table)).Replace(pattern)
}
