package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// PostgresURL is for a PostgreSQL target that is to take the database's place.
func (s *Source) PostgresURL() (pg.URL, error) {
	if s.HasAliases() {
		return s.URL, problem.Errorf("source %s renames tables with `as`, and its views, functions and constraints use the old names", s.name).
			Fix("Take `as` out of its `tables`, and reload")
	}
	return s.URL, nil
}

// othersSQL is the FROM clause for the sessions in the database that are neither LogPlayer's, the server's nor a replica's.
const othersSQL = `pg_stat_activity a WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
	AND (usename, application_name) <> (session_user, current_setting('application_name')) AND pid NOT IN (SELECT pid FROM pg_stat_replication)`

const activitySQL = `WITH open (what, has_written) AS (
		SELECT concat_ws(' ', 'the transaction', backend_xid, format('of process %s (user %s) is open', pid, usename)), backend_xid IS NOT NULL
		FROM ` + othersSQL + ` AND (backend_xid IS NOT NULL OR state LIKE 'idle in transaction%')
		UNION ALL SELECT format('the transaction %L is prepared', gid), true FROM pg_prepared_xacts WHERE database = current_database())
	SELECT json_build_object('Open', ARRAY(SELECT what FROM open), 'Writing', ARRAY(SELECT what FROM open WHERE has_written),
	'Counters', (SELECT md5(string_agg(last_value::text, ' ' ORDER BY schemaname, sequencename)) FROM pg_sequences),
	'IsReadOnly', EXISTS (SELECT FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase
		WHERE datname = current_database() AND setrole = 0 AND 'default_transaction_read_only=on' = ANY (setconfig)))`

// Activity implements connector.Predecessor.
func (s *Source) Activity(ctx context.Context) (a connector.Activity, err error) {
	conn, err := connectAs(ctx, s.URL, false)
	if err != nil {
		return a, pg.Plain(err)
	}
	defer conn.close()
	err = conn.queryJSON(ctx, &a, activitySQL)
	return a, pg.Plain(err)
}

// mayEndSQL is true of the sessions that this one can end.
const mayEndSQL = "(current_setting('is_superuser')::bool OR NOT (SELECT rolsuper FROM pg_roles WHERE oid = usesysid))"

// checkChange reports whether there is anything to do. It fails if a session would stay able to write.
func (c *catalog) checkChange(ctx context.Context, readOnly bool) (isNeeded bool, err error) {
	var now connector.Activity
	var staying []string
	err = cmp.Or(c.queryJSON(ctx, &now, activitySQL),
		c.queryJSON(ctx, &staying, "SELECT json_agg(format('process %s (user %s)', pid, usename)) FROM "+othersSQL+" AND NOT "+mayEndSQL))
	if err == nil && readOnly && !now.IsReadOnly && staying != nil {
		return false, problem.Errorf("only a superuser can end the session of %s, which could go on writing", words.List(staying)).Fix("End it, and run the cutover again")
	}
	return err == nil && (readOnly || now.IsReadOnly), pg.Plain(err)
}

// SetReadOnly implements connector.Predecessor.
func (s *Source) SetReadOnly(ctx context.Context, readOnly bool) error {
	conn, err := connectAs(ctx, s.URL, false)
	if err != nil {
		return pg.Plain(err)
	}
	defer conn.close()
	var database string
	if err := conn.queryJSON(ctx, &database, "SELECT to_json(quote_ident(current_database()))"); err != nil {
		return pg.Plain(err)
	}
	if isNeeded, err := conn.checkChange(ctx, readOnly); !isNeeded {
		return err
	}
	change := "RESET default_transaction_read_only"
	if readOnly {
		change = "SET default_transaction_read_only = on"
	}
	err = conn.exec(ctx, "ALTER DATABASE "+database+" "+change)
	// A session keeps the setting that it began with, and one that is just beginning is not listed yet.
	for _, wait := range []time.Duration{0, 50 * time.Millisecond} {
		if err == nil {
			err = cmp.Or(retry.Sleep(ctx, wait, nil), conn.exec(ctx, "SELECT pg_terminate_backend(pid) FROM "+othersSQL+
				" AND "+mayEndSQL))
		}
	}
	if pg.Code(err) == insufficientPrivilege {
		return problem.Errorf("%w", pg.Plain(err)).Fix("The source's user must be a member of the database's owner, and of pg_signal_backend")
	}
	return pg.Plain(err)
}
