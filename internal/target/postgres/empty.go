package postgres

import (
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// writtenTables is the FROM clause for the tables in the register that still exist.
const writtenTables = `logplayer.tables JOIN pg_namespace n ON nspname = schema_name
	JOIN pg_class c ON relnamespace = n.oid AND relname = table_name AND relkind IN ('r', 'p')`

func (t *transaction) empty(move span.Span) error {
	t.queue(nil, lockAllLogs, nil)
	t.advance(move)
	t.queue(nil, "DELETE FROM logplayer.positions WHERE log <> $1", texts(t.log))
	t.queue(nil, "UPDATE logplayer.tables SET writers = '{}'", nil)
	if err := t.send(); err != nil {
		return err
	}
	rows, err := query(t.ctx, t.conn, "SELECT schema_name, table_name, relkind FROM "+writtenTables+" ORDER BY 1, 2")
	if err != nil {
		return pg.Plain(err)
	}
	var tables []string
	for _, row := range rows {
		tables = append(tables, only(pg.Name{Schema: string(row[0]), Table: string(row[1])}, string(row[2]) == "p"))
	}
	return pg.Plain(t.truncateAll(tables))
}

// truncateAll takes the tables together, as their foreign keys need. If a foreign key from
// elsewhere forbids that, it takes them one by one.
func (t *transaction) truncateAll(tables []string) error {
	if len(tables) == 0 {
		return nil
	}
	err := run(t.ctx, t.conn, "SAVEPOINT empty; TRUNCATE "+strings.Join(tables, ", "))
	if pg.Code(err) != codeUnsupported {
		return err
	}
	if len(tables) == 1 {
		return run(t.ctx, t.conn, "ROLLBACK TO empty; DELETE FROM "+tables[0])
	}
	err = run(t.ctx, t.conn, "ROLLBACK TO empty")
	for i := 0; err == nil && i < len(tables); i++ {
		err = t.truncateAll(tables[i : i+1])
	}
	return err
}
