package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/shard"
)

// A writer is the connection that writes, and what it remembers between transactions.
type writer struct {
	conn        *pgconn.PgConn
	prepared    map[string]string // names, by SQL
	tables      map[tableID]*table
	rows        textrow.Arena
	scratch     []byte
	copyBuffers [2][]byte // the second may be in use by a COPY
	owed        owedIndexes
	Options
}

// maxPrepared bounds the server's memory for statements. Past it, the writer starts anew.
const maxPrepared = 4096

// writerSettings keep a commit durable, and give each statement one plan that goes by index. One made
// for a table that is still empty would otherwise scan all of it for each row, as it grows.
const writerSettings = `
	SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
		set_config('lock_timeout', current_setting('` + idleTimeoutParameter + `'), false);
	SET plan_cache_mode = force_generic_plan; SET jit = off;
	SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off`

func newWriter(ctx context.Context, url pg.URL, options Options) (*writer, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	err = run(ctx, conn, writerSettings)
	if err == nil {
		err = becomeReplica(ctx, conn)
	}
	if err == nil {
		err = ensureOwnSchema(ctx, conn)
	}
	if err != nil {
		closeConn(conn)
		return nil, err
	}
	return &writer{conn: conn, Options: options, prepared: map[string]string{}, tables: map[tableID]*table{}}, nil
}

func (w *writer) close() {
	if w != nil {
		closeConn(w.conn)
	}
}

// usable reports whether the writer may go on after a commit that returned the error.
func (w *writer) usable(err error) bool {
	return (err == nil || errors.Is(err, shard.ErrMoved) || isRejection(err) || errors.As(err, new(*labelsAt))) &&
		!w.conn.IsClosed() && w.conn.TxStatus() == 'I' && len(w.prepared) <= maxPrepared
}

// commit runs a transaction. What it remembers of a table may be out of date, so it believes a
// rejection only from an attempt that remembered nothing.
func (w *writer) commit(ctx context.Context, log string, effects func(*transaction) error) error {
	for {
		cached := len(w.tables) > 0
		t := w.begin(ctx, log)
		err := t.end(effects(t))
		if err == nil {
			return nil
		}
		if w.conn.IsClosed() && !isRejection(err) {
			return err
		}
		if err := run(ctx, w.conn, "ROLLBACK"); err != nil {
			return pg.Plain(err)
		}
		if labels, ok := errors.AsType[*missingLabels](err); ok {
			clear(w.tables)
			return &labelsAt{labels, t.from}
		}
		switch {
		case pg.Code(err) == codeMoved:
			return shard.ErrMoved
		case pg.Code(err) == codeLockTimeout:
			return errors.Join(problem.Errorf("%w", err).Fix("Another session holds a lock that the target needs: see pg_stat_activity"), w.endFrozenSessions(ctx))
		case pg.Code(err) == codeOutOfMemory:
			return problem.Errorf("%w", err).Fix("If one transaction has many tables or partitions, raise max_locks_per_transaction")
		case !isRejection(err):
			return err
		}
		clear(w.tables)
		if !cached {
			return err
		}
	}
}

// endFrozenSessions ends the session of any player that froze in the middle of a pipeline or a COPY. The server
// does not count that as idle, so no timeout of its own would.
func (w *writer) endFrozenSessions(ctx context.Context) error {
	return pg.Plain(run(ctx, w.conn, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE usename = session_user AND datname = current_database()
			AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
			AND query_start < now() - current_setting('lock_timeout')::interval
			AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'logplayer.positions'::regclass AND mode <> 'AccessShareLock')`))
}
