package pg

import (
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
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

// A Name is spelled as for every kind of database.
type Name = sqlrow.Name

// A Row has PostgreSQL's own text forms.
type Row = sqlrow.Row

// ParseName reads SCHEMA.TABLE, or TABLE for one in public.
func ParseName(text string) (Name, error) { return sqlrow.ParseName(text, "public", MaxName) }

// Quote returns an identifier for a statement.
func Quote(name string) string { return sqlrow.Quote(name) }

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
