package pg

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// MaxName is how many bytes of a name PostgreSQL keeps.
const MaxName = 63

// SourceMark is the comment on a source's publication, by which a target knows not to write its tables.
const SourceMark = "LogPlayer follows these tables"

// A target keeps the rows of an unfinished copy in a table whose name starts with CopyPrefix, and moves a table that
// its source has dropped to DroppedSchema.
const (
	CopyPrefix    = "logplayer_copy_"
	DroppedSchema = "logplayer_dropped"
)

// RowIndexPrefix starts the name of the index by which a target finds the rows of a table with no key.
const RowIndexPrefix = "logplayer_rows_"

// A Name is a table as the catalog spells it.
type Name struct{ Schema, Table string }

const part = `([^."\x00]+|"(?:[^"\x00]|"")+")`

var qualified = regexp.MustCompile(`^(?:` + part + `\.)?` + part + `$`)

// ParseName reads SCHEMA.TABLE, or TABLE for one in public. Case is kept. A part that has a dot or a
// double quote is quoted as in SQL.
func ParseName(text string) (Name, error) { return ParseNameIn(text, "public", MaxName) }

// ParseNameIn is ParseName for another database, with its own default schema and longest part.
func ParseNameIn(text, schema string, maxBytes int) (Name, error) {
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

// Quote returns an identifier for a statement.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// WithSuffix cuts a name short if PostgreSQL would otherwise cut the suffix.
func WithSuffix(name, suffix string) string {
	return strings.ToValidUTF8(name[:min(len(name), MaxName-len(suffix))], "") + suffix
}

// NotNullName is the name that PostgreSQL 18 gives a column's NOT NULL, if that is short and free.
func NotNullName(table, column string) string { return table + "_" + column + "_not_null" }

// IndexDefinitionSQL is the definition of a row of pg_index, with no name of its own or its table's: as after ADD CONSTRAINT NAME if
// it is a constraint's, and otherwise from USING on.
const IndexDefinitionSQL = `coalesce(
	(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u', 'x')),
	substring(pg_get_indexdef(indexrelid) FROM '^(?:[^"]|"[^"]*")*? (USING .*)$'))`

// Mentions reports whether SQL has a name as a whole word, even if only in a string.
func Mentions(sql, name string) bool {
	return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(name) + `(\W|$)`).MatchString(sql)
}
