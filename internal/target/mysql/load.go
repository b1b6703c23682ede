package mysql

import (
	"cmp"
	"slices"
	"sync/atomic"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/driver/mysql"
)

const (
	// Fewer rows would not pay for a load's three round trips.
	leastLoadedRows = 200
	// mostLoadedRows is below the 10,000 at which Galera may commit in the midst of a load.
	mostLoadedRows = 9000
	loadSize       = 1 << 20
)

// A loader adds new rows to a table by LOAD DATA, which reads the tuples of an INSERT without parsing them as SQL. The server
// then passes over a row whose key it has, and makes a warning of each error. So a load counts only if it has added every row
// with no warning. Any other is undone, and the INSERT runs instead.
type loader struct {
	statement string
	// hasFailed ends the tries until the table is described again.
	hasFailed atomic.Bool
}

// loadedFamilies are those whose literals are a number or a quoted string, and mean the same to LOAD DATA.
var loadedFamilies = []mysql.Family{
	mysql.Integer, mysql.Decimal, mysql.Float, mysql.Double, mysql.Text, mysql.Enum, mysql.Set, mysql.Date, mysql.DateTime, mysql.Timestamp, mysql.Time,
}

// newLoader returns nil if a column's values cannot be loaded.
func (t *table) newLoader() *loader {
	if slices.ContainsFunc(t.written, func(i int) bool { return !slices.Contains(loadedFamilies, t.columns[i].family) }) {
		return nil
	}
	return &loader{statement: "LOAD DATA LOCAL INFILE 'rows' INTO TABLE " + t.quoted + ` CHARACTER SET utf8mb4
		FIELDS TERMINATED BY ',' ENCLOSED BY '''' ESCAPED BY '\\' LINES STARTING BY '(' TERMINATED BY ')' ` + t.writtenNames()}
}

// takes reports whether a load of so many rows is worth a try. The loader may be nil.
func (l *loader) takes(rows int) bool {
	return l != nil && rows >= leastLoadedRows && !l.hasFailed.Load()
}

// A load is the tuples of one INSERT.
type load struct {
	*loader
	tuples string
	rows   int
}

// tryLoad adds all rows or none.
func (c *session) tryLoad(l load) (isLoaded bool, err error) {
	if !l.takes(l.rows) {
		return false, nil
	}
	if err := c.exec("SAVEPOINT logplayer_load"); err != nil {
		return false, err
	}
	rows, warnings, err := c.conn.Load(c.ctx, l.statement, l.tuples)
	if err == nil && rows == l.rows && warnings == 0 {
		return true, nil
	}
	if mysql.Code(err) == wire.ER_LOCK_WAIT_TIMEOUT { // the INSERT would only wait as long again
		return false, err
	}
	l.hasFailed.Store(true)
	// After a deadlock the whole transaction is gone, and the savepoint with it. The load's error is then the cause.
	if undoErr := c.exec("ROLLBACK TO SAVEPOINT logplayer_load"); undoErr != nil {
		return false, cmp.Or(err, undoErr)
	}
	return false, nil
}
