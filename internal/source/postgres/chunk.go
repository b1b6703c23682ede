package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A readerPool has the connections of a session's copies. They are ordinary ones, and so take no WAL sender.
type readerPool struct {
	url pg.URL

	mu   sync.Mutex
	idle []*catalog
	used time.Time
}

// use calls f with a connection, which it drops if f fails.
func (p *readerPool) use(ctx context.Context, f func(*catalog) error) (err error) {
	var conn *catalog
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if conn == nil {
		conn, err = connectAs(ctx, p.url, false)
		if err != nil {
			return pg.Plain(err)
		}
		// A range is read through its index, whatever the statistics say. A query of the catalog takes longer to plan than to run.
		err = conn.exec(ctx, "SET enable_sort = off; SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan")
	}
	if err == nil {
		err = f(conn)
	}
	if err != nil {
		conn.close()
		return unfitIfData(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, p.used = append(p.idle, conn), time.Now()
	return nil
}

func (p *readerPool) closeIdle(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.used) >= after {
		for _, conn := range p.idle {
			conn.close()
		}
		p.idle = nil
	}
}

// A copier is a session as a connector.Copier.
type copier struct{ *session }

func (c copier) Fence(ctx context.Context) (fence connector.Offset, err error) {
	err = c.readers.use(ctx, func(conn *catalog) (err error) {
		fence, err = conn.fence(ctx)
		return err
	})
	return fence, err
}

// OpenCopy waits for those who have written the table. One whose commit has been streamed keeps its lock until it is
// visible, and one that began before the table was published may never be streamed.
func (c copier) OpenCopy(ctx context.Context, name string, stored connector.TableState, waiting func(string)) (connector.TableCopy, error) {
	t := &tableCopy{copier: c, state: c.stateOf(name, stored, nil)}
	var lagsBehindPublication bool
	err := c.readers.use(ctx, func(conn *catalog) (err error) {
		t.table, err = conn.describeFitting(ctx, c.cache, t.state)
		lagsBehindPublication = conn.mayMissPublishing()
		return err
	})
	if err != nil {
		return nil, err
	}
	t.schema, err = t.state.schema()
	if err == nil {
		err = t.awaitWriters(ctx, waiting)
	}
	if err == nil && lagsBehindPublication {
		// This has the stream forget that the table was not published. A user who may not do it has not added the table either.
		_ = c.readers.use(ctx, func(conn *catalog) error {
			return conn.exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s SET (%s)", pg.Quote(c.Slot), conn.publicationOptions()))
		})
		err = t.awaitWriters(ctx, waiting)
	}
	return t, err
}

// mayMissPublishing reports whether the server is from before May 2025. Its stream can then go on leaving out a table
// that was added to the publication while a transaction was writing it.
func (c *catalog) mayMissPublishing() bool {
	var major, minor int
	_, _ = fmt.Sscanf(c.conn.PgConn().ParameterStatus("server_version"), "%d.%d", &major, &minor) // a beta has no minor version
	return minor < map[int]int{14: 18, 15: 13, 16: 9, 17: 5}[major]
}

// describeFitting describes a table, unless its rows no longer have the schema of its state.
func (c *catalog) describeFitting(ctx context.Context, cache *tableCache, t tableState) (*catalogTable, error) {
	now, err := c.describeOne(ctx, cache, t.Shape.OID)
	if err != nil {
		return nil, err
	}
	return now, t.checkFits(now)
}

func (t tableState) checkFits(now *catalogTable) error {
	if why := t.unproved(now); why != "" {
		return fmt.Errorf("%w: %s", connector.ErrAltered, why)
	}
	if why := t.Shape.compareLeaves(now).cause(); why != "" || len(now.Leaves) != len(t.Shape.Leaves) {
		return fmt.Errorf("%w: %s", connector.ErrAltered, cmp.Or(why, "it has a new partition"))
	}
	if schema, err := t.at(now.name(), now.shape()).schema(); err != nil || schema.ID() != t.Schema {
		return connector.ErrAltered
	}
	return now.unreadable()
}

// A tableCopy is a connector.TableCopy.
type tableCopy struct {
	copier
	state  tableState
	schema span.Schema
	table  *catalogTable
}

func (t *tableCopy) Estimate() uint64 {
	if t.state.Partition != 0 {
		return t.table.Rows / uint64(len(t.table.Leaves))
	}
	return t.table.Rows
}

// only names the rows that are to be copied.
func (t *tableCopy) only() string {
	for _, l := range t.table.Leaves {
		if l.OID == t.state.Partition {
			return "ONLY " + l.Name
		}
	}
	return t.table.only()
}

const writersSQL = `SELECT json_agg(DISTINCT virtualtransaction) FROM pg_locks
	WHERE locktype = 'relation' AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation = ANY ($1::oid[])
		AND granted AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock') AND (pid IS NULL OR NOT $2)`

func (t *tableCopy) awaitWriters(ctx context.Context, waiting func(string)) error {
	oids := append(t.table.leafOIDs(), int64(t.table.OID))
	if t.state.Partition != 0 {
		oids = []int64{int64(t.state.Partition)}
	}
	writers := func(onlyPrepared bool) (ids []string, err error) {
		err = t.readers.use(ctx, func(conn *catalog) error { return conn.queryJSON(ctx, &ids, writersSQL, oids, onlyPrepared) })
		return ids, err
	}
	// A transaction that is prepared meanwhile holds its locks under another id.
	for _, onlyPrepared := range []bool{false, true} {
		awaited, err := writers(onlyPrepared)
		if err == nil && awaited == nil {
			return nil
		}
		for wait := time.Millisecond; err == nil && len(awaited) > 0; wait = min(2*wait, time.Second) {
			if wait == time.Second {
				waiting("its copy waits for the transactions that have written it and are still open. " +
					"To see them: SELECT * FROM pg_locks WHERE relation = " + pg.Literal(t.table.ownName().SQL()) + "::regclass")
			}
			var still []string
			err = retry.Sleep(ctx, wait, nil)
			if err == nil {
				still, err = writers(onlyPrepared)
			}
			awaited = slices.DeleteFunc(awaited, func(id string) bool { return !slices.Contains(still, id) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tableCopy) KeyAt(ctx context.Context, after []byte, n int) (key []byte, err error) {
	var columns []attribute
	for _, number := range t.state.Shape.numbersOf(t.state.Shape.Key...) {
		c, _ := t.state.Shape.column(number)
		columns = append(columns, c)
	}
	schema, err := schemaOf(t.schema.Table(), columns, t.state.Shape.Key, t.state.MoneyScale)
	if err != nil {
		return nil, err
	}
	where, err := t.where(connector.KeyRange{After: after})
	if err != nil {
		return nil, err
	}
	m := newMapper(schema, connector.Placement{})
	from := fmt.Sprintf("%s t WHERE %s%s OFFSET %d LIMIT 1", t.only(), where, t.order(), n-1)
	err = t.readers.use(ctx, func(conn *catalog) error {
		return pg.Select(ctx, conn.conn.PgConn(), schema, from, func(row pg.Row, flaw error) error {
			if flaw != nil {
				return fmt.Errorf("%w: the key of %s: %w", connector.ErrUnfit, m.Identify(row), flaw)
			}
			m.convertMoney(row)
			key = append([]byte{}, m.Put(row).Key()...)
			return nil
		})
	})
	return key, err
}

// Read locks the table before it takes the snapshot, since a rewrite makes a table look empty to an older one.
func (t *tableCopy) Read(ctx context.Context, r connector.KeyRange, f func(connector.Row) error) (connector.Visibility, error) {
	where, err := t.where(r)
	if err != nil {
		return nil, err
	}
	projection, err := t.state.newProjection(t.state.usedColumns(t.state.Shape.Columns))
	if err != nil {
		return nil, err
	}
	var v visibility
	err = t.readers.use(ctx, func(conn *catalog) (err error) {
		err = conn.exec(ctx, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; LOCK TABLE "+t.only()+" IN ACCESS SHARE MODE")
		if err == nil {
			v, err = conn.visibility(ctx)
		}
		if err == nil {
			err = t.checkUnaltered(ctx, conn)
		}
		if err == nil {
			err = conn.eachRow(ctx, projection, t.only(), where, t.order(), f)
		}
		if err != nil {
			return err
		}
		return conn.exec(ctx, "COMMIT")
	})
	return v.sees, err
}

// checkUnaltered also makes sure that the name which is read is still that of the partition.
func (t *tableCopy) checkUnaltered(ctx context.Context, conn *catalog) error {
	now, err := conn.describeFitting(ctx, t.cache, t.state)
	if err == nil && (&tableCopy{state: t.state, table: now}).only() != t.only() {
		return connector.ErrAltered
	}
	return err
}

func (t *tableCopy) order() string {
	var columns []string
	for _, name := range t.state.Shape.Key {
		columns = append(columns, "t."+pg.Quote(name))
	}
	if columns == nil {
		return ""
	}
	return " ORDER BY " + strings.Join(columns, ", ")
}

func (t *tableCopy) where(r connector.KeyRange) (string, error) {
	conditions, alternatives := []string{"true"}, []string(nil)
	var failure error
	compare := func(operator string, key []byte) string {
		condition, err := t.compareKey(operator, key)
		failure = cmp.Or(failure, err)
		return condition
	}
	if r.After != nil {
		conditions = append(conditions, compare(">", r.After))
	}
	if r.Through != nil {
		conditions = append(conditions, compare("<=", r.Through))
	}
	for _, key := range r.Keys {
		alternatives = append(alternatives, compare("=", key))
	}
	if alternatives != nil {
		conditions = append(conditions, "("+strings.Join(alternatives, " OR ")+")")
	}
	return strings.Join(conditions, " AND "), failure
}

// compareKey compares a row's key with a value, by the operators of the key's index.
func (t *tableCopy) compareKey(operator string, key []byte) (string, error) {
	texts, err := sqlrow.NewEncoder(t.schema).ParseKey(key)
	if err != nil {
		return "", err
	}
	var columns, values []string
	builtIn := true
	for i, number := range t.state.Shape.numbersOf(t.state.Shape.Key...) {
		c, _ := t.state.Shape.column(number)
		base, _ := t.table.types.base(c.Type)
		if scale := t.state.MoneyScale; scale != nil && pg.IsMoney(base.Spelled) {
			texts[i], err = pg.MoneyText(texts[i], *scale)
		}
		column := "t." + pg.Quote(c.Name)
		if c.Native.Domain != "" { // a domain over an enum has no operators
			column += "::" + base.Cast
		}
		columns, values = append(columns, column), append(values, pg.Literal(string(texts[i]))+"::"+base.Cast)
		builtIn = builtIn && t.table.KeyParts[i].Operators == "pg_catalog"
	}
	if builtIn {
		return fmt.Sprintf("(%s) %s (%s)", strings.Join(columns, ", "), operator, strings.Join(values, ", ")), err
	}
	// A comparison of rows has one operator for all columns, so those of an extension must be spelled out.
	column := func(i int, operator string) string {
		return fmt.Sprintf("%s OPERATOR(%s.%s) %s", columns[i], t.table.KeyParts[i].Operators, operator, values[i])
	}
	condition := column(len(columns)-1, operator)
	for i := len(columns) - 2; i >= 0; i-- {
		if operator == "=" {
			condition = column(i, "=") + " AND " + condition
		} else {
			condition = fmt.Sprintf("%s AND (%s OR %s)", column(i, operator[:1]+"="), column(i, operator[:1]), condition)
		}
	}
	return "(" + condition + ")", err
}
