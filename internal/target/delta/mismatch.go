package delta

// Parts of remedies.
const (
	orNewTable    = "Or set the target's url to a new table, and reload"
	ownTargets    = "each table a target and a Delta table of its own, with `tables`"
	changeColumns = "Change the Delta table's columns with the engine that made it, and the target goes on by itself. " + orNewTable
)

// A schemaMismatch means that the Delta table's columns cannot hold those of a record's table. Skipping the
// entry would not help, since every later one has the same columns.
type schemaMismatch struct {
	error
	table      *definition
	fromSource bool
}

func (m *schemaMismatch) Unwrap() error { return m.error }

// Remedy is shown by the player in place of its advice to skip the entry.
func (m *schemaMismatch) Remedy(target string) string {
	const ownTarget = "If the column is another table's, give " + ownTargets
	switch {
	case !m.table.reseedDropsColumns():
		return changeColumns
	case m.fromSource:
		return ownTarget + ". If its type has changed in the source, rebuild the Delta table: logplayer target reseed " + target
	}
	// A registered table's types never change, so a reseed from the log would meet the same two types again.
	return ownTarget + ". Otherwise set the target's url to a new table, and reload"
}
