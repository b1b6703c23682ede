package pgschema

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// errMigrated means that Build must be run again.
var errMigrated = problem.Errorf("the source's schema has changed since it was built").Fix("Run the cutover again")

// ErrLargeObjects means that those have changed since they were last copied. They have been copied again.
var ErrLargeObjects = errors.New("large objects are still written to")

// Finish runs the late steps, sets the sequences and runs the caller's own statements, all in one transaction. It commits
// that if check returns nil. The source must not be written to.
func (c *Clone) Finish(ctx context.Context, own string, check func() error) (err error) {
	if hasChanged, err := c.copyLargeObjects(ctx); hasChanged || err != nil {
		return cmp.Or(err, ErrLargeObjects)
	}
	var dumping errgroup.Group
	dumping.Go(func() error {
		now, err := dump(ctx, c.pgDump, c.Source)
		if err == nil && !slices.Equal(now, c.source.objects) {
			return errMigrated
		}
		return err
	})
	statements, err := c.sequenceStatements(ctx)
	for _, s := range c.late {
		statements = append(statements, s.sql)
	}
	if err == nil {
		err = c.target.run(ctx, "BEGIN; SET LOCAL lock_timeout = '2s'; "+own)
	}
	if err == nil {
		err = c.target.run(ctx, strings.Join(statements, "\n;"))
	}
	if err := cmp.Or(dumping.Wait(), err); err != nil {
		return errors.Join(err, c.rollBack())
	}
	if err := check(); err != nil {
		return errors.Join(err, c.rollBack())
	}
	return c.target.run(ctx, "COMMIT")
}

func (c *Clone) rollBack() error {
	if c.target.conn.IsClosed() || c.target.conn.PgConn().TxStatus() == 'I' {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return c.target.run(ctx, "ROLLBACK")
}

// sequencesSQL gives the statements for each. Shard $1 of $2 takes every $2th value, as counted from 0, so no two shards
// meet even if they are set at different times. One that has no value left stays at its end.
const sequencesSQL = `SELECT ARRAY(SELECT format('ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s RESTART CACHE %s %s CYCLE; SELECT setval(%L, %s, %L)',
		name, seqtypid::regtype, seqincrement * $2::int, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO' END, name,
		CASE WHEN $2::int = 1 THEN last ELSE least(greatest(next, seqmin), seqmax) END, CASE WHEN $2::int = 1 THEN is_called ELSE next NOT BETWEEN seqmin AND seqmax END)
	FROM (SELECT *, seqrelid::regclass::text AS name FROM pg_sequence WHERE seqrelid::regclass::text = ANY ($3::text[]) OFFSET 0) wanted,
		query_to_xml('SELECT last_value, is_called FROM ' || name, false, true, '') state,
		LATERAL (SELECT substring(state::text FROM '<last_value>(.*)</last_value>')::numeric, state::text ~ '>true<') parsed (last, is_called),
		LATERAL (SELECT last + seqincrement * is_called::int) unused (first),
		LATERAL (SELECT first + seqincrement * ((($1::int - floor(first / seqincrement)) % $2::int + $2::int) % $2::int)) following (exact),
		LATERAL (SELECT trunc(exact)) whole (next))`

func (c *Clone) sequenceStatements(ctx context.Context) (statements []string, err error) {
	var names []string // which lack those of columns that are left out
	err = c.target.conn.QueryRow(ctx, "SELECT ARRAY(SELECT seqrelid::regclass::text FROM pg_sequence)").Scan(&names)
	if err == nil {
		err = c.source.conn.QueryRow(ctx, sequencesSQL, c.Shard, max(c.Shards, 1), names).Scan(&statements)
	}
	return statements, pg.Plain(err)
}
