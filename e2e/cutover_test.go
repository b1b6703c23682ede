//go:build e2e && postgres

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// A move has a source "shop" in one server's database postgres, and its targets in another server.
type move struct {
	cluster
	from, to *pgserver.Server
}

func newMove(t *testing.T, schema string) *move {
	m := &move{cluster{&proc.Cluster{}, t, t.TempDir()}, pgtest.Start(t, "fsync = off", "max_prepared_transactions = 2"), pgtest.Start(t, "fsync = off")}
	m.load(schema)
	return m
}

func everything() string { return string(check.Must(os.ReadFile("testdata/everything.sql"))) }

func (m *move) load(schema string) {
	m.target("CREATE ROLE clerk")
	m.source("CREATE ROLE clerk;" + schema)
}

func (m *move) source(sql string) string {
	m.t.Helper()
	return pgtest.SQL(m.t, m.from.URL("postgres"), sql)
}
func (m *move) target(sql string) string {
	m.t.Helper()
	return pgtest.SQL(m.t, m.to.URL("postgres"), sql)
}

func (m *move) serve(args ...string) {
	m.Daemon = proc.New(append([]string{binary, "serve", "--data", filepath.Join(m.folder, "data")}, args...)...)
	m.t.Cleanup(m.Daemon.Kill)
	check.OK(m.t, m.Daemon.Start(m.t.Context()))
}

func (m *move) serveAll() {
	m.serve("--source", "shop="+m.from.URL("postgres"), "--target", "copy="+m.to.URL("postgres"))
}

func (m *move) serveConfig(format string, args ...any) {
	path := filepath.Join(m.folder, "logplayer.yaml")
	check.OK(m.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	m.serve("--config", path)
}

// fail returns all that a command prints, which must exit with 1.
func (m *move) fail(args ...string) string {
	m.t.Helper()
	output, err := m.command(args...).CombinedOutput()
	if err == nil || err.Error() != "exit status 1" {
		m.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return string(output)
}

// keepWriting acts as an application, which connects again after any error. It counts the commits that it is told of.
func (m *move) keepWriting(statements string) (stop func() (commits int)) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var writing sync.WaitGroup
	commits := 0
	writing.Go(func() {
		for retry.Sleep(ctx, 5*time.Millisecond, nil) == nil {
			conn, err := pgconn.Connect(ctx, m.from.URL("postgres"))
			for err == nil && retry.Sleep(ctx, 5*time.Millisecond, nil) == nil {
				if err = conn.Exec(context.Background(), statements).Close(); err == nil {
					commits++
				}
			}
			if conn != nil {
				_ = conn.Close(context.Background())
			}
		}
	})
	stop = func() int { cancel(); writing.Wait(); return commits }
	m.t.Cleanup(func() { stop() })
	return stop
}

// Versions differ in how they spell a view's columns, and in the names of a partition's NOT NULLs.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|)\n|\btotals\.|CONSTRAINT orders_\w+_not_null `)

// sameDumps has the target's pg_dump read both databases, and compares the lines. Those of rows are in no order.
func (m *move) sameDumps() {
	m.t.Helper()
	dump := func(url string) []string {
		output, err := m.to.Command("pg_dump", "--exclude-schema=logplayer*", url).CombinedOutput()
		if err != nil {
			m.t.Fatalf("pg_dump: %v: %.2000s", err, output)
		}
		return slices.Sorted(strings.Lines(dumpNoise.ReplaceAllString(string(output), "")))
	}
	want, got := dump(m.from.URL("postgres")), dump(m.to.URL("postgres"))
	counts := map[string]int{}
	for _, line := range want {
		counts[line]++
	}
	for _, line := range got {
		counts[line]--
	}
	for line, n := range counts {
		if n != 0 {
			m.t.Errorf("the source has %+d of this line: %.300s", n, line)
		}
	}
}

const order = "INSERT INTO orders (customer, total) VALUES (7, 1)"

// moveEverything takes the shop through migrations and a cutover, while it is written to.
func (m *move) moveEverything() {
	t := m.t
	stop := m.keepWriting(order)
	m.serveAll()
	m.run("wait", "--source", "shop")
	m.source(`ALTER TABLE customers ADD points int NOT NULL DEFAULT 0; ALTER TYPE state ADD VALUE 'sent' AFTER 'new'; CREATE INDEX ON customers (points);
		ALTER TABLE rooms RENAME TO halls; CREATE TABLE notes (id serial PRIMARY KEY, customer bigint REFERENCES customers); INSERT INTO notes (customer) VALUES (1)`)
	m.run("wait", "--source", "shop")
	check.Contains(t, m.fail("cutover", "shop"), "to make or complete: trigger (2)", "large objects (2)", "--yes")
	check.Equal(t, m.target("SELECT count(*) FROM pg_views WHERE schemaname = 'public'"), "0")

	check.Contains(t, m.fail("cutover", "shop", "--yes", "--wait", "1s"), "source shop is not still")
	m.source("ALTER TABLE coupons ADD until date DEFAULT '2030-01-01'; ALTER TABLE customers ALTER points TYPE bigint; SELECT lo_put(photo, 0, 'new') FROM customers")
	m.run("wait", "--source", "shop")

	output := string(m.run("cutover", "shop", "--yes", "--read-only"))
	t.Log(output)
	check.Contains(t, output, "copy: cut over", "has dropped its slot")
	check.Equal(t, stop() > 10, true)
	check.Equal(t, m.source("SELECT (SELECT count(*) FROM pg_replication_slots), current_setting('transaction_read_only')"), "0|on")
	m.sameDumps()
	check.Equal(t, m.target("SELECT count(*) > 0 FROM regulars"), "t")
	check.Equal(t, m.target(order+"; INSERT INTO customers (email) VALUES ('new') RETURNING id"), "51")
}

func TestCutoverGivesTheTargetAllOfTheSource(t *testing.T) {
	m := newMove(t, everything())
	m.moveEverything()
	check.Contains(t, string(m.run("cutover", "shop", "--yes")), "copy: it has been cut over")
	check.Contains(t, string(m.run("status", "--check")), "It has been cut over")
	m.run("cutover", "shop", "--undo-read-only")
	m.source(order)

	// Not even a new log overwrites it.
	rows := m.target("SELECT count(*) FROM orders")
	m.Daemon.Kill()
	m.folder = t.TempDir()
	m.serveAll()
	check.Eventually(t, time.Minute, "the refusal", func() bool { return strings.Contains(string(m.run("status")), "it has been cut over") })
	_ = m.command("target", "reseed", "copy", "--yes").Run()
	check.Equal(t, m.target("SELECT count(*) FROM orders"), rows)
}

func TestCutoverBuildsWhileDeliveryLocksTablesInAnotherOrder(t *testing.T) {
	const tables = "CREATE TABLE z (id serial PRIMARY KEY); CREATE TABLE a (id serial PRIMARY KEY, z int);"
	for name, objects := range map[string]string{
		"foreign keys": strings.Repeat("ALTER TABLE a ADD FOREIGN KEY (z) REFERENCES z;", 3),
		"triggers": `CREATE TRIGGER quiet BEFORE UPDATE ON a FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
			CREATE TRIGGER quiet BEFORE UPDATE ON z FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`,
	} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t, tables+objects)
			m.serveAll()
			m.run("wait", "--source", "shop")
			// Delivery now has z locked nearly all the time, and asks for a after that.
			m.target(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
					PERFORM pg_sleep(0.3 - extract(epoch FROM clock_timestamp() - now())); RETURN NULL; END $$;
				CREATE TRIGGER linger AFTER INSERT ON z EXECUTE FUNCTION linger(); ALTER TABLE z ENABLE ALWAYS TRIGGER linger`)
			m.keepWriting("INSERT INTO z DEFAULT VALUES; INSERT INTO a (z) VALUES (lastval())")
			check.Contains(t, string(m.run("cutover", "shop", "--yes", "--read-only")), "copy: cut over")
			const state = `SELECT count(*), (SELECT count(*) FROM pg_trigger WHERE tgname <> 'linger') FROM a`
			check.Equal(t, m.target(state), m.source(state))
		})
	}
}

func TestCutoverNamesWhatStandsInTheWay(t *testing.T) {
	m := newMove(t, `CREATE TABLE t (id serial PRIMARY KEY, a text CHECK (a <> '')); INSERT INTO t (a) VALUES ('x');
		CREATE UNLOGGED TABLE cache (id int PRIMARY KEY); CREATE TABLE keyless (a int);
		CREATE ROLE stranger; GRANT SELECT ON t TO stranger`)
	m.serveAll()
	m.fail("wait", "--source", "shop")
	obstacles := []string{"in the way: table public.cache: it is refused", "in the way: table public.keyless: it is refused"}
	check.Contains(t, m.fail("cutover", "shop"), append(obstacles, "the role stranger, which is not here")...)
	check.Contains(t, m.fail("cutover", "shop", "--yes"), obstacles...)
	m.source("ALTER TABLE cache SET LOGGED")
	m.run("source", "prepare", "shop", "--yes")
	check.Contains(t, m.fail("cutover", "shop", "--yes"), "the role stranger, which is not here")

	cutover := []string{"cutover", "shop", "--yes", "--no-owner", "--wait", "1s"}
	m.target("UPDATE t SET a = 'changed'")
	check.Contains(t, m.fail(cutover...), "it differs from the source: row")
	m.run("source", "recopy", "shop", "t", "--yes")

	conn := check.Must(pgconn.Connect(t.Context(), m.from.URL("postgres")))
	defer conn.Close(t.Context())
	m.run("wait", "--source", "shop")
	pgtest.On(t, conn, "BEGIN; SELECT FROM t")
	check.Contains(t, m.fail(cutover...), fmt.Sprintf("the transaction of process %d (user postgres) is open", conn.PID()))
	pgtest.On(t, conn, "INSERT INTO t (a) VALUES ('late'); PREPARE TRANSACTION 'slow'")
	check.Contains(t, m.fail(append(cutover, "--read-only")...), "the transaction 'slow' is prepared")
	m.source("COMMIT PREPARED 'slow'")
	m.source("INSERT INTO t (a) VALUES ('still writable')")

	stop := m.keepWriting("BEGIN READ WRITE; INSERT INTO t VALUES (-1); DELETE FROM t WHERE id = -1; COMMIT; SELECT pg_sleep(0.3)")
	check.Contains(t, m.fail(append(cutover, "--read-only")...), "is not still", "takes writes again")
	stop()

	// Only a sequence moves.
	stop = m.keepWriting("SELECT nextval('t_id_seq')")
	check.Contains(t, m.fail(cutover...), "is not still")
	stop()
	stop = m.keepWriting("SELECT lo_from_bytea(0, 'x'), pg_sleep(0.2)")
	check.Contains(t, m.fail(cutover...), "is not still")
	stop()
	m.source("ALTER TABLE t DROP CONSTRAINT t_a_check")
	check.Contains(t, m.fail(cutover...), "has the constraint t_a_check, which the source lacks")
	m.target("ALTER TABLE t DROP CONSTRAINT t_a_check")
	m.run("target", "pause", "copy")
	check.Contains(t, m.fail(cutover...), "in the way: copy: it is paused")
	m.run("target", "resume", "copy")
	m.run(cutover...)
	const state = "SELECT string_agg(a, ',' ORDER BY id), nextval('t_id_seq'), (SELECT count(*) FROM pg_largeobject_metadata) FROM t"
	check.Equal(t, m.target(state), m.source(state))
}

func TestCutoverGoesOnAfterAKillAtAnyMoment(t *testing.T) {
	m := newMove(t, everything())
	stop := m.keepWriting(order)
	m.serveAll()
	m.run("wait", "--source", "shop")
	kills := 0
	for delay := 50 * time.Millisecond; ; delay += 300 * time.Millisecond {
		cutover := m.command("cutover", "shop", "--yes", "--read-only")
		timer := time.AfterFunc(delay, m.Daemon.Kill)
		output, err := cutover.CombinedOutput()
		if timer.Stop() {
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			break
		}
		kills++
		check.Eventually(t, time.Minute, "the kill", func() bool { return !m.Daemon.Running() })
		check.OK(t, m.Daemon.Start(t.Context()))
	}
	stop()
	t.Logf("%d kills", kills)
	check.Equal(t, kills > 0, true)
	check.Equal(t, m.source("SELECT count(*) FROM pg_replication_slots"), "0")
	m.sameDumps()
}

func TestShardsAreCutOverWithSequencesThatNeverMeet(t *testing.T) {
	m := newMove(t, `CREATE TABLE countries (code text PRIMARY KEY); CREATE TABLE customers (id serial PRIMARY KEY, email text UNIQUE, country text REFERENCES countries);
		CREATE TABLE orders (id serial PRIMARY KEY, customer int REFERENCES customers, referrer int REFERENCES customers); 
		INSERT INTO countries VALUES ('DE'); INSERT INTO customers (email, country) SELECT i, 'DE' FROM generate_series(1, 40) i;
		INSERT INTO orders (customer, referrer) SELECT i, 41 - i FROM generate_series(1, 40) i`)
	m.target("CREATE DATABASE second")
	urls := []string{m.to.URL("postgres"), m.to.URL("second")}
	m.serveConfig(`
sources: [{name: shop, url: %q, tables: [{name: countries, shard_by: all}, customers, {name: orders, shard_by: customer}]}]
targets: [{name: a, url: %q, partition: 0/2}, {name: b, url: %q, partition: 1/2}, {name: kv, url: bolt://kv}]`, m.from.URL("postgres"), urls[0], urls[1])
	m.run("source", "prepare", "shop", "--yes")
	check.Contains(t, m.fail("cutover", "shop", "--yes", "--target", "a"), "Add --target b")
	check.Contains(t, string(m.run("cutover", "shop", "--yes")), "orders_referrer_fkey is left out", "customers_email_key of public.customers holds only within each shard",
		"a: cut over", "b: cut over", "source shop goes on feeding kv")
	seen := map[string]bool{}
	for _, url := range urls {
		check.Equal(t, pgtest.SQL(t, url, "SELECT conname FROM pg_constraint WHERE contype = 'f' ORDER BY 1"), "customers_country_fkey\norders_customer_fkey")
		for _, id := range strings.Fields(pgtest.SQL(t, url, "INSERT INTO customers (country) SELECT 'DE' FROM generate_series(1, 5); SELECT id FROM customers")) {
			seen[id] = true
		}
	}
	check.Equal(t, len(seen), 50)
	m.source("INSERT INTO countries VALUES ('FR')")
	m.run("wait", "--source", "shop")
	check.Equal(t, m.target("SELECT count(*) FROM countries"), "1")
}

func TestCutoverLeavesOutWhatTheFiltersRuleOut(t *testing.T) {
	m := newMove(t, `CREATE TABLE people (id serial PRIMARY KEY, country text, ssn text NOT NULL DEFAULT 'secret' UNIQUE CHECK (ssn <> ''), card serial, scan oid DEFAULT lo_from_bytea(0, 'kept back'),
		photo oid DEFAULT lo_from_bytea(0, 'sent'), email text CHECK (email LIKE '%@%'));
		CREATE TABLE visits (id serial PRIMARY KEY, person int REFERENCES people); CREATE TABLE private (id int PRIMARY KEY); ALTER TABLE people REPLICA IDENTITY FULL;
		CREATE VIEW numbers AS SELECT ssn FROM people; CREATE VIEW all_numbers AS TABLE numbers; CREATE VIEW countries AS SELECT country FROM people;
		COMMENT ON COLUMN people.ssn IS 'Never to leave'; INSERT INTO private VALUES (1);
		INSERT INTO people (country, ssn, email) VALUES ('DE', 'secret 1', 'secret@a'), ('FR', 'secret 2', 'secret@b'); INSERT INTO visits (person) VALUES (1), (2)`)
	m.serveConfig(`
sources: [{name: shop, url: %q, hash_key: a key that is long enough, tables: [visits, {name: people, omit: [ssn, card, scan], hash: [email], where: "country == 'DE'"}]}]
targets: [{name: copy, url: %q}]`, m.from.URL("postgres"), m.to.URL("postgres"))
	m.source("ALTER TABLE people ENABLE ROW LEVEL SECURITY; CREATE POLICY guard ON people AS RESTRICTIVE USING (ssn <> '')")
	check.Contains(t, m.fail("cutover", "shop", "--yes"), "in the way: copy: policy public.people guard")
	m.source("DROP POLICY guard ON people")
	output := string(m.run("cutover", "shop", "--yes"))
	check.Equal(t, m.target("SELECT encode(lo_get(oid), 'escape') FROM pg_largeobject_metadata"), "sent")
	t.Log(output)
	check.Contains(t, output, "view public.numbers is left out", "view public.all_numbers is left out", "visits_person_fkey is left out", "table public.private gets no rows")
	check.Equal(t, strings.Contains(output+string(check.Must(m.to.Command("pg_dump", m.to.URL("postgres")).Output())), "secret"), false)
	check.Equal(t, m.target("INSERT INTO people (country) VALUES ('AT'); TABLE countries"), "DE\nAT")
}

func TestCutoverMakesTheFunctionThatAGeneratedColumnNeeds(t *testing.T) {
	m := newMove(t, `CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
		CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (twice(id)) STORED); INSERT INTO t VALUES (1)`)
	m.serveAll()
	m.run("cutover", "shop", "--yes")
	m.sameDumps()
	check.Equal(t, m.target("INSERT INTO t VALUES (2); SELECT sum(g) FROM t"), "6")
}

func TestCutoverSaysWhatToInstall(t *testing.T) {
	m := newMove(t, "CREATE TABLE t (id int PRIMARY KEY)")
	bin := t.TempDir()
	t.Setenv("POSTGRES_BIN", bin)
	m.serveAll()
	check.Contains(t, m.fail("cutover", "shop"), "there is no pg_dump. Install postgresql-client-")
	check.OK(t, os.WriteFile(filepath.Join(bin, "pg_dump"), []byte("#!/bin/sh\necho 'pg_dump (PostgreSQL) 13.4'"), 0o700))
	check.Contains(t, m.fail("cutover", "shop"), "is of PostgreSQL 13, and cannot read a server of")
}
