package postgres

import (
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A column gets its source's collation if this database has that. It decides how an index sorts, and what a generated
// column computes.

// collateClause returns what follows a column's type in its definition.
func (t *transaction) collateClause(s *pb.PostgresTable, column string) (string, error) {
	if s.GetCollations()[column] == "" {
		return "", nil
	}
	return queryValue(t.ctx, t.conn, "SELECT ' COLLATE ' || to_regcollation($1)", s.GetCollations()[column])
}

// collate follows the source's changes of collation. One of the user's own choice stays.
func (r *reshaping) collate() error {
	before := r.recorded.structure
	for _, c := range r.schema.Columns() {
		old, _ := r.Previous(c)
		if r.structure.GetCollations()[c.Name]+before.GetCollations()[old.Name] == "" {
			continue
		}
		rows, err := query(r.ctx, r.conn, `SELECT format_type(atttypid, atttypmod) || coalesce(' COLLATE ' || wanted, '')
			FROM pg_attribute JOIN pg_type t ON t.oid = atttypid, to_regcollation(nullif($3, '')) wanted WHERE attrelid = $1::regclass AND attname = $2
				AND attcollation IN (typcollation, to_regcollation(nullif($4, ''))) AND attcollation <> coalesce(wanted, typcollation)`,
			r.tab.name.SQL(), c.Name, r.structure.GetCollations()[c.Name], before.GetCollations()[old.Name])
		if len(rows) > 0 {
			_, err = r.try("ALTER TABLE " + r.tab.name.SQL() + " ALTER COLUMN " + pg.Quote(c.Name) + " TYPE " + string(rows[0][0]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
