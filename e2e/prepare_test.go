//go:build e2e && postgres

package e2e

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

func urlAs(user string, server *pgserver.Server, database string) string {
	return strings.Replace(server.URL(database), "postgres@", user+"@", 1)
}

// The roles have what a managed service gives its first user, which is no superuser.
func TestDatabaseMovesWithoutASuperuser(t *testing.T) {
	m := newMove(t, "CREATE ROLE admin LOGIN CREATEROLE CREATEDB IN ROLE pg_signal_backend; CREATE ROLE app LOGIN ADMIN admin")
	m.source("CREATE DATABASE shop OWNER app")
	m.target("CREATE ROLE admin LOGIN CREATEROLE CREATEDB; CREATE ROLE app LOGIN ADMIN admin")
	m.target("CREATE DATABASE shop OWNER app")
	if m.target("SELECT current_setting('server_version_num')::int >= 150000") == "t" {
		m.target("GRANT SET ON PARAMETER session_replication_role TO admin")
	}
	from, to := urlAs("admin", m.from, "shop"), urlAs("admin", m.to, "shop")
	app := check.Must(pgconn.Connect(t.Context(), urlAs("app", m.from, "shop")))
	defer app.Close(t.Context())
	pgtest.On(t, app, `CREATE TABLE t (id serial PRIMARY KEY, a text); CREATE TABLE "no key" (a int); CREATE VIEW v AS TABLE t;
		INSERT INTO t (a) VALUES ('x'); INSERT INTO "no key" VALUES (1); GRANT SELECT ON v TO clerk`)

	prepare := []string{"source", "prepare", "shop", "--source", "shop=" + from}
	m.Daemon = proc.New(binary)
	check.Contains(t, m.fail(prepare...), "\nALTER ROLE admin REPLICATION;\n", `ALTER TABLE public."no key" REPLICA IDENTITY FULL;`, "needs 2 changes")
	pgtest.On(t, app, `BEGIN; TABLE "no key"`)
	check.Contains(t, m.fail(append(prepare, "--yes")...), "lock timeout", "Have an administrator see to")
	pgtest.On(t, app, "COMMIT")
	m.source("ALTER ROLE admin REPLICATION")
	check.Contains(t, string(m.run(append(prepare, "--yes")...)), `-- done: ALTER TABLE public."no key" REPLICA IDENTITY FULL;`)
	m.run(prepare...)

	m.serve("--source", "shop="+from, "--target", "copy="+to)
	pgtest.On(t, app, `UPDATE "no key" SET a = 2`)
	root := check.Must(pgconn.Connect(t.Context(), m.from.URL("shop")))
	check.Contains(t, m.fail("cutover", "shop", "--yes", "--read-only"), "only a superuser can end the session of process")
	pgtest.On(t, app, "INSERT INTO t VALUES (0)")
	check.OK(t, root.Close(t.Context()))
	m.run("cutover", "shop", "--yes", "--read-only")
	check.Error(t, app.Exec(t.Context(), "SELECT").Close(), "")
	check.Equal(t, pgtest.SQL(t, urlAs("app", m.to, "shop"), `INSERT INTO t (a) VALUES ('y'); ALTER TABLE t ADD b int; SELECT max(id), (TABLE "no key") FROM v`), "2|2")
}

func TestPrepareRunsNothingUntilItIsTold(t *testing.T) {
	m := newMove(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p_1 PARTITION OF p DEFAULT")
	m.serveAll()
	const identities = "SELECT string_agg(relreplident::text, '' ORDER BY relname) FROM pg_class WHERE relname IN ('p', 'p_1', 't')"
	script, err := m.command("source", "prepare", "shop").Output()
	check.Error(t, err, "exit status 1")
	check.Equal(t, m.source(identities), "ddd")
	m.source(string(script))
	check.Equal(t, m.source(identities), "ffd")
	check.Contains(t, string(m.run("source", "prepare", "shop")), "add --full")
	m.run("source", "prepare", "shop", "--full", "--yes")
	check.Equal(t, m.source(identities), "fff")
	m.run("wait", "--source", "shop")
}
