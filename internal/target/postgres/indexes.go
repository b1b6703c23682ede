package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A table gets its source's indexes, which are known here by their names. No row depends on one, so one that cannot be
// made or dropped is logged, and holds nothing up.

// A presentIndex is one that a table has here.
type presentIndex struct {
	definition             string
	isUnique, isConstraint bool
}

func (x presentIndex) dropSQL(table pg.Name, name string) string {
	if x.isConstraint {
		return "ALTER TABLE " + table.SQL() + " DROP CONSTRAINT " + pg.Quote(name)
	}
	return "DROP INDEX " + pg.Name{Schema: table.Schema, Table: name}.SQL()
}

func (t *transaction) presentIndexes(table pg.Name) (map[string]presentIndex, error) {
	rows, err := query(t.ctx, t.conn, `SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid), `+pg.IndexDefinitionSQL+`, indisunique
		FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary`, table.SQL())
	present := map[string]presentIndex{}
	for _, row := range rows {
		present[string(row[0])] = presentIndex{string(row[1]), string(row[2]) == "t", !bytes.HasPrefix(row[1], []byte("USING "))}
	}
	return present, err
}

// interimName is an index's on a copy, or while something else has its name. On a table that is no copy, it outlasts a rename.
func interimName(table pg.Name, x *pb.PostgresIndex) string {
	if !strings.HasPrefix(table.Table, pg.CopyPrefix) {
		table = pg.Name{}
	}
	return fmt.Sprintf("%sindex_%016x", pg.CopyPrefix, xxhash.Sum64String(fmt.Sprint(table, x.GetId())))
}

// findIndex returns the name that a source's index has among those that are present, or "".
func findIndex(present map[string]presentIndex, table pg.Name, x *pb.PostgresIndex) string {
	for _, name := range []string{x.GetName(), interimName(table, x)} {
		if _, isHere := present[name]; isHere {
			return name
		}
	}
	return ""
}

func isSameIndex(a, b *pb.PostgresIndex) bool {
	isRebuilt := a.GetName() == b.GetName() && a.GetDefinition() == b.GetDefinition() && a.GetIsUnique() == b.GetIsUnique()
	return isRebuilt || a.GetId() == b.GetId() && a.GetIsConstraint() == b.GetIsConstraint()
}

// tryForIndex runs one statement, and logs its failure unless that may pass.
func (t *transaction) tryForIndex(table pg.Name, statement string) error {
	failure, err := t.attemptStatement(statement)
	t.warnOfIndex(table, statement, failure)
	return err
}

// attemptStatement undoes a statement whose failure would last, and returns that apart from any other error.
func (t *transaction) attemptStatement(statement string) (failure, err error) {
	err = t.attempt(func() error {
		_, failure = query(t.ctx, t.conn, statement)
		return failure
	}, func(code string) bool { return !isTransient(code) })
	if errors.Is(err, errUndone) {
		return failure, nil
	}
	return nil, err
}

func (t *transaction) warnOfIndex(table pg.Name, statement string, failure error) {
	if failure != nil {
		t.Logger.Warn("cannot follow an index of the source's", "table", table.String(), "statement", statement, "error", pg.Plain(failure))
	}
}

// dropIndexes drops those that the source no longer has, and renames the others as it has. It comes before any column changes.
func (r *reshaping) dropIndexes() error {
	if r.recorded.structure.GetIndexes() == nil || r.SkipsIndexes {
		return nil
	}
	table := r.tab.name
	present, err := r.presentIndexes(table)
	for _, old := range r.recorded.structure.GetIndexes() {
		name := findIndex(present, table, old)
		i := slices.IndexFunc(r.structure.GetIndexes(), func(x *pb.PostgresIndex) bool { return isSameIndex(old, x) })
		switch {
		case err != nil || name == "" || i >= 0 && r.structure.GetIndexes()[i].GetName() == name:
		case i >= 0: // by way of another name, since two may have swapped theirs
			err = r.renameIndex(table, name, interimName(table, r.structure.GetIndexes()[i]))
		default:
			err = r.tryForIndex(table, present[name].dropSQL(table, name))
		}
	}
	return err
}

func (t *transaction) renameIndex(table pg.Name, from, to string) error {
	if kind, err := kindOf(t.ctx, t.conn, pg.Name{Schema: table.Schema, Table: to}); kind != "" || err != nil {
		return err
	}
	return t.tryForIndex(table, fmt.Sprintf("ALTER INDEX %s RENAME TO %s", pg.Name{Schema: table.Schema, Table: from}.SQL(), pg.Quote(to)))
}

// addIndexes adds the source's new ones. One that the user has dropped here comes back only with a copy.
func (r *reshaping) addIndexes() error {
	isOld := func(x *pb.PostgresIndex) bool {
		return !r.refills && slices.ContainsFunc(r.recorded.structure.GetIndexes(), func(old *pb.PostgresIndex) bool { return isSameIndex(old, x) })
	}
	indexes := r.structure.GetIndexes()
	return cmp.Or(r.buildIndexes(r.tab.name, r.tab.name, indexes, isOld), r.nameIndexes(r.tab.name, r.tab.name, indexes))
}

// buildIndexes gives a table those that it lacks, under their interim names for a place: the table, or the copy that it was.
// It passes over those that are old, which may be nil, and those for which the user has made an equal one.
func (t *transaction) buildIndexes(table, place pg.Name, indexes []*pb.PostgresIndex, isOld func(*pb.PostgresIndex) bool) error {
	if len(indexes) == 0 || t.SkipsIndexes {
		return nil
	}
	present, err := t.presentIndexes(table)
	var missing []*pb.PostgresIndex
	for _, x := range indexes {
		if name := findIndex(present, place, x); name != "" {
			delete(present, name)
		} else if isOld == nil || !isOld(x) {
			missing = append(missing, x)
		}
	}
	users := slices.Collect(maps.Values(present))
	for _, x := range missing {
		if err == nil && !slices.Contains(users, presentIndex{x.GetDefinition(), x.GetIsUnique(), x.GetIsConstraint()}) {
			err = t.buildIndex(table, interimName(place, x), x)
		}
	}
	return err
}

func (t *transaction) buildIndex(table pg.Name, name string, x *pb.PostgresIndex) error {
	for _, e := range x.GetExtensions() {
		if err := t.tryCreateType(pg.Name{Schema: e.GetSchema()}, e); err != nil {
			return err
		}
	}
	statement := "CREATE INDEX %[2]s ON %[1]s %[3]s"
	if x.GetIsConstraint() {
		statement = "ALTER TABLE %s ADD CONSTRAINT %s %s"
	} else if x.GetIsUnique() {
		statement = "CREATE UNIQUE INDEX %[2]s ON %[1]s %[3]s"
	}
	statement = fmt.Sprintf(statement, table.SQL(), pg.Quote(name), x.GetDefinition())
	failure, err := t.attemptStatement(statement)
	if mayBeForDeadRow(failure) {
		err = t.oweIndex(table, x)
		if t.owed.tries < triesBeforeWarning {
			return err
		}
	}
	t.warnOfIndex(table, statement, failure)
	return err
}

// nameIndexes gives those with an interim name the source's, if that is free.
func (t *transaction) nameIndexes(table, place pg.Name, indexes []*pb.PostgresIndex) error {
	if len(indexes) == 0 {
		return nil
	}
	present, err := t.presentIndexes(table)
	for _, x := range indexes {
		name := findIndex(present, place, x)
		if err == nil && name != "" && name != x.GetName() {
			err = cmp.Or(t.freeIndexName(pg.Name{Schema: table.Schema, Table: x.GetName()}), t.renameIndex(table, name, x.GetName()))
		}
		if err == nil && name != "" && place != table { // so that it is found if its own name is still taken
			err = t.renameInterim(table, name, x)
		}
	}
	return err
}

// freeIndexName takes a name from another table's index that has it from the source, where it must have lost it by now.
func (t *transaction) freeIndexName(name pg.Name) (err error) {
	holder := pg.Name{Schema: name.Schema}
	holder.Table, err = queryValue(t.ctx, t.conn, "SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE indexrelid = to_regclass($1)", name.SQL())
	if holder.Table == "" {
		return err
	}
	r, err := t.registration(holder)
	for _, x := range r.structure.GetIndexes() {
		if x.GetName() == name.Table {
			return t.renameIndex(holder, name.Table, interimName(holder, x))
		}
	}
	return err
}

func (t *transaction) renameInterim(table pg.Name, name string, x *pb.PostgresIndex) error {
	if kind, err := kindOf(t.ctx, t.conn, pg.Name{Schema: table.Schema, Table: name}); kind == "" || name == x.GetName() {
		return err
	}
	return t.renameIndex(table, name, interimName(table, x))
}

// dropStrayIndexes drops those that a copy was given, and that its source has dropped since.
func (t *transaction) dropStrayIndexes(place pg.Name, indexes []*pb.PostgresIndex) error {
	present, err := t.presentIndexes(place)
	for _, x := range indexes {
		delete(present, interimName(place, x))
	}
	for name, x := range present {
		if err == nil && strings.HasPrefix(name, pg.CopyPrefix) {
			err = run(t.ctx, t.conn, x.dropSQL(place, name))
		}
	}
	return err
}
