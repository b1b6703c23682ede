package pgtest

import (
	"slices"
	"strings"
	"testing"
)

// describeAll has a line for each table of the schema public, with all that a target should have of it. The columns
// are sorted, since a target cannot put a new one among its others.
const describeAll = `SELECT concat_ws(' ', relname, pg_get_partkeydef(c.oid), pg_get_expr(relpartbound, c.oid),
		(SELECT string_agg(inhparent::regclass::text, ',') FROM pg_inherits WHERE inhrelid = c.oid),
		(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), columns,
		(SELECT string_agg(DISTINCT regexp_replace(pg_get_indexdef(indexrelid), 'INDEX .* USING', ''), ', ') FROM pg_index
			WHERE indrelid = c.oid AND NOT c.relispartition AND NOT indisprimary AND indexrelid::regclass::text !~ '^logplayer_rows_'),
		(xpath('//digest/text()', query_to_xml(format('SELECT count(*) || '' rows '' || coalesce(md5(string_agg(r, '' '' ORDER BY r)), '''') AS digest
			FROM (SELECT ROW(%s)::text r FROM %I) rows', names, relname), false, true, '')))[1])
	FROM pg_class c, LATERAL (
		SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) names,
			string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation, CASE WHEN attnotnull THEN 'not null' END), ', ' ORDER BY attname) columns
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) described
	WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') ORDER BY relname`

// SameTables fails unless a target has the tables of its source's schema public and no others, with the same rows,
// types, keys, indexes and partitions.
func SameTables(t testing.TB, targetURL, sourceURL string) {
	t.Helper()
	got, want := strings.Split(SQL(t, targetURL, describeAll), "\n"), strings.Split(SQL(t, sourceURL, describeAll), "\n")
	if extra, missing := without(got, want), without(want, got); extra+missing != "" {
		t.Fatalf("only the target has:\n%s\nonly the source has:\n%s", extra, missing)
	}
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
