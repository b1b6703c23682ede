package postgres

import (
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// followInheritance links a table with those that it inherits from, and that inherit from it, as its source has. A link
// that cannot be made yet is tried again with the other table's next alter.
func (t *transaction) followInheritance(name pg.Name, was, now *pb.PostgresTable) error {
	var err error
	each := func(others, unless []string, change func(other pg.Name) error) {
		for _, text := range others {
			other, refusal := tableName(text)
			if refusal == nil && err == nil && !slices.Contains(unless, text) {
				err = change(other)
			}
		}
	}
	each(was.GetParents(), now.GetParents(), func(parent pg.Name) error { return t.link(name, "NO INHERIT", parent) })
	each(was.GetChildren(), now.GetChildren(), func(child pg.Name) error { return t.link(child, "NO INHERIT", name) })
	each(now.GetParents(), nil, func(parent pg.Name) error { return t.link(name, "INHERIT", parent) })
	each(now.GetChildren(), nil, func(child pg.Name) error { return t.link(child, "INHERIT", name) })
	return err
}

// link changes nothing unless the log has written both tables.
func (t *transaction) link(child pg.Name, verb string, parent pg.Name) error {
	needed, err := queryValue(t.ctx, t.conn, `SELECT true FROM logplayer.tables c, logplayer.tables p
		WHERE (c.schema_name, c.table_name, c.relation) = ($1, $2, to_regclass($3)) AND (p.schema_name, p.table_name, p.relation) = ($4, $5, to_regclass($6))
			AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.relation AND inhparent = p.relation) = ($7 <> 'INHERIT')`,
		child.Schema, child.Table, child.SQL(), parent.Schema, parent.Table, parent.SQL(), verb)
	if needed != "" {
		t.forgetTable(child)
		_, err = t.try("ALTER TABLE " + child.SQL() + " " + verb + " " + parent.SQL())
	}
	return err
}
