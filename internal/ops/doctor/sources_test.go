//go:build postgres

package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A server has the table a in its database postgres, an empty database copy, and the role app, whose
// password is goodToken: expect fails on any finding that shows it.
type server struct {
	*testing.T
	*pgserver.Server
}

func newServer(t *testing.T, settings ...string) server {
	t.Parallel()
	s := server{t, pgtest.Start(t, append(settings, "fsync = off")...)}
	s.sql("CREATE DATABASE copy")
	s.sql("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1); CREATE ROLE app LOGIN PASSWORD '" + goodToken + "'")
	return s
}

func (s server) sql(statements string) string {
	s.Helper()
	return pgtest.SQL(s.T, s.URL("postgres"), statements)
}

func (s server) as(user, database string) string {
	return strings.Replace(s.URL(database), "postgres@", user+":"+goodToken+"@", 1)
}

func (s server) yaml(user, tables string) string {
	return fmt.Sprintf("sources: [{name: shop, url: %q, tables: [%s]}]\ntargets: [{name: copy, url: %q}]\n", s.as(user, "postgres"), tables, s.as("postgres", "copy"))
}

func (s server) config(user, tables string) config.Config {
	return parse(s.TempDir(), "%s", s.yaml(user, tables))
}

func (s server) restart() {
	check.OK(s.T, s.Stop(s.Context(), pgserver.Fast))
	check.OK(s.T, s.Start(s.Context()))
}

func (s server) await(query string) {
	s.Helper()
	check.Eventually(s.T, time.Minute, query, func() bool { return s.sql(query) == "t" })
}

var statement = regexp.MustCompile(`(ALTER|GRANT|SELECT|DROP|CREATE) .*?(;|$)`)

// fix expects findings, and runs the statements of their remedies, up to any second way.
func (s server) fix(c config.Config, patterns ...string) {
	s.Helper()
	found := Examine(s.Context(), c)
	expect(s.T, found, patterns...)
	for _, f := range found {
		if regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")").MatchString(fmt.Sprintf("%s %s: %s → %s", f.Level, f.Subject, f.Text, f.Remedy)) {
			first, _, _ := strings.Cut(f.Remedy, "; or")
			for _, sql := range statement.FindAllString(first, -1) {
				s.sql(sql)
			}
		}
	}
}

func follow(t *testing.T, d *daemontest.Daemon) pb.AdminClient {
	conn := check.Must(rpc.Dial(d.Config.Listen))
	t.Cleanup(func() { conn.Close() })
	admin := pb.NewAdminClient(conn)
	check.Must(admin.Wait(t.Context(), &pb.WaitRequest{Sources: []string{"shop"}}))
	return admin
}

func TestRemediesTakeAPlainUserToAWorkingSource(t *testing.T) {
	s := newServer(t, "wal_level = replica", "max_replication_slots = 1", "max_wal_senders = 2")
	s.sql(`CREATE TABLE "Key less" (n int); CREATE TABLE secret (id int PRIMARY KEY); ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
		GRANT SELECT ON "Key less", secret TO app`)
	const tables = "a, Key less, secret"
	c := s.config("app", tables)
	s.fix(c, "fault source shop: its user may not open a replication connection",
		"fault source shop: wal_level is replica",
		"fault source shop: the server has 1 replication slots? free, of 1, and it takes 2",
		"fault source shop: the server has 2 WAL senders? free .* of 2",
		"fault source shop: its user may not make the publication",
		"fault source shop: table public.a: the source's user may not read it",
		"fault source shop: table public.Key less: it has no primary key",
		"fault source shop: table public.secret: row security",
		"fault source shop: table .*: the source's user does not own it",
		"warning source shop: max_slot_wal_keep_size is unlimited")
	s.restart()
	examine(t, c, "ok source shop: PostgreSQL .* takes a replication connection", "ok source shop: its user can publish and copy its 3 tables",
		"ok source shop: max_slot_wal_keep_size is 50GB", "ok target copy: it has nothing of log")
	check.Equal(t, s.sql("SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication)"), "0|0")
	check.Equal(t, pgtest.SQL(t, s.URL("copy"), "SELECT to_regnamespace('logplayer') IS NULL"), "t")

	d := daemontest.Start(t, s.yaml("app", tables))
	follow(t, d)
	s.await("SELECT count(*) = 2 FROM pg_stat_replication")
	examine(t, d.Config, "ok source shop: the slot logplayer_shop keeps", "ok source shop: the server has 4 WAL senders? free .* of 4", `ok target copy: it is at index \d+, which is on the log`)
}

func TestTablesThatNoStatementFixes(t *testing.T) {
	s := newServer(t)
	s.sql("CREATE VIEW v AS SELECT 1")
	examine(t, s.config("postgres", "missing, v, {name: a, shard_by: nope}"), "fault source shop: table public.missing: there is no such table",
		"fault source shop: table public.v: it is not a table", `fault source shop: table public.a: it has no column "nope" .* → Correct that table`)
	examine(t, parse(t.TempDir(), "sources: [{name: shop, url: %q, tables: [{name: a, shard_by: id}]}]\ntargets: [{name: copy, url: %q, tables: [b]}]", s.URL("postgres"), s.URL("copy")),
		"warning source shop: no target takes public.a")
}

func TestAnAdministratorsPublication(t *testing.T) {
	s := newServer(t)
	s.sql("ALTER ROLE app REPLICATION; GRANT SELECT ON a TO app; CREATE PUBLICATION logplayer_shop FOR ALL TABLES")
	c := s.config("app", "a")
	const notIn = "fault source shop: table public.a: it is not in the publication"
	examine(t, c, "fault source shop: the publication logplayer_shop is FOR ALL TABLES", notIn)
	s.sql("DROP PUBLICATION logplayer_shop; CREATE PUBLICATION logplayer_shop WITH (publish = 'insert')")
	s.fix(c, "fault source shop: the publication logplayer_shop has other options", notIn)
	examine(t, c, "ok source shop: its user can publish and copy its 1 table")
	follow(t, daemontest.Start(t, s.yaml("app", "a")))
}

func TestConnectionsThatAreTurnedAway(t *testing.T) {
	s := newServer(t)
	both := func(url string, pattern string) {
		t.Helper()
		examine(t, parse(t.TempDir(), "sources: [{name: shop, url: %q, outbox: [x]}]\ntargets: [{name: copy, url: %[1]q}]", url),
			"fault source shop: "+pattern, "fault target copy: "+pattern)
	}
	both(s.as("nobody", "postgres"), ".*does not exist.* → Correct the user")
	both(s.as("app", "nowhere"), ".*does not exist.* → Correct the database")
	s.sql("REVOKE CONNECT ON DATABASE copy FROM public")
	both(s.as("app", "copy"), ".*permission denied.* → Let its user in")
	both("postgres://app:"+goodToken+"@"+freeAddr(t)+"/db", ".*refused.* → Start the server")
	both("postgres://app:"+goodToken+"@"+listen(t).Addr().String()+"/db", ".* does not answer in time")

	// The word replication matches only physical replication.
	s.sql("ALTER ROLE app REPLICATION PASSWORD '" + otherToken + "'")
	check.OK(t, os.WriteFile(filepath.Join(s.Dir, "data", "pg_hba.conf"),
		[]byte("host all postgres 127.0.0.1/32 trust\nhost replication app 127.0.0.1/32 trust\nhost copy app 127.0.0.1/32 scram-sha-256\n"), 0o600))
	s.restart()
	both(s.as("app", "postgres"), ".*no pg_hba.conf entry.* → Give pg_hba.conf a line")
	both(s.as("app", "copy"), ".*password authentication failed.* → Correct the user and password")
}

func TestSlots(t *testing.T) {
	s := newServer(t, "max_slot_wal_keep_size = 1MB", "max_wal_senders = 3", "max_replication_slots = 2")
	d := daemontest.Start(t, s.yaml("postgres", "a"))
	follow(t, d)
	other := parse(t.TempDir(), "sources: [{name: other, url: %q, outbox: [x]}]", s.URL("copy"))
	s.await("SELECT count(*) = 2 FROM pg_stat_replication")
	examine(t, other, "ok source other: the slot logplayer_shop is no source's here, and something else is reading it", "fault source other: the server has 1 WAL senders? free .* of 3")
	d.Stop()
	s.await("SELECT count(*) = 0 FROM pg_stat_replication")
	examine(t, s.config("postgres", "a"), "fault source shop: the slot logplayer_shop exists, but the log that made it is not", "fault target copy: it would halt")

	pgtest.SQL(t, s.URL("copy"), "SELECT pg_create_logical_replication_slot('logplayer_other', 'pgoutput')")
	examine(t, parse(t.TempDir(), "sources: [{name: other, url: %q, outbox: [x]}]", s.URL("postgres")), "fault source other: the slot logplayer_other is one of another database")
	examine(t, d.Config, "warning source shop: the server has 0 replication slots? free, of 2, which leaves none", "warning source shop: the server has 3 WAL senders? free .* of 3",
		"warning source shop: the slot logplayer_other is no source's here and nothing .* database copy: SELECT pg_drop_replication_slot")

	s.sql("DROP PUBLICATION logplayer_shop")
	examine(t, d.Config, "fault source shop: the slot logplayer_shop is there, but its publication is gone")
	check.Eventually(t, time.Minute, "the slot to be lost", func() bool {
		s.sql("INSERT INTO a SELECT max(id) + 1 FROM a; SELECT pg_switch_wal(); CHECKPOINT")
		return s.sql("SELECT wal_status FROM pg_replication_slots WHERE slot_name = 'logplayer_shop'") == "lost"
	})
	examine(t, d.Config, "fault source shop: PostgreSQL has invalidated the slot .* logplayer source recopy shop")
	s.sql("SELECT pg_drop_replication_slot('logplayer_shop')")
	examine(t, d.Config, "fault source shop: the slot logplayer_shop is gone", "fault source shop: the server has 1 replication slot free")
}

func TestSourcesOnOneServerShareItsRoom(t *testing.T) {
	s := newServer(t, "max_wal_senders = 0", "max_replication_slots = 2")
	c := parse(t.TempDir(), "sources: [{name: shop, url: %q, tables: [a]}, {name: mail, url: %q, outbox: [x]}]", s.URL("postgres"), s.URL("copy"))
	s.fix(c, "fault source shop: no replication connection can be made", "fault source mail: no replication connection", "fault source .*: the server has 2 replication slots? free, of 2, and it takes 3")
	s.restart()
	s.fix(c, "fault source .*: the server has 4 WAL senders? free .* of 4")
	s.restart()
	examine(t, c, "ok source mail: the server has 8 WAL senders? free .* of 8")
}

func (s server) standby(flags ...string) server {
	standby := check.Must(s.Standby(s.Context(), flags))
	s.Cleanup(func() { check.OK(s.T, standby.Remove()) })
	s.await("SELECT count(*) = 1 AND bool_and(state = 'streaming') FROM pg_stat_replication")
	return server{s.T, standby}
}

func TestAStandby(t *testing.T) {
	s := newServer(t)
	standby := s.standby()
	examine(t, standby.config("postgres", "a"), "fault source shop: the server is a standby", "fault target copy: .*is a standby or read-only")
	want := "warning source shop: the server has a standby, and before PostgreSQL 17 a promotion loses the slot"
	if s.sql("SELECT current_setting('server_version_num')::int >= 170000") == "t" {
		want = "warning source shop: the server's standby has no slot"
	}
	s.sql("ALTER ROLE app REPLICATION; GRANT CREATE ON DATABASE postgres TO app; ALTER TABLE a OWNER TO app")
	examine(t, s.config("app", "a"), want)

	// A clone has the system identifier of its original, and is another database all the same.
	standby.sql("SELECT pg_promote()")
	examine(t, parse(t.TempDir(), "sources: [{name: shop, url: %q, tables: [a]}]\ntargets: [{name: copy, url: %q}]", s.URL("postgres"), standby.URL("postgres")), "ok target copy: .* answers",
		"fault target copy: it would halt: the first copy would remove")
}

func TestASourceThatCommitsWouldWaitFor(t *testing.T) {
	for _, names := range []string{"*", "ANY 1 (east, LogPlayer)"} {
		t.Run(names, func(t *testing.T) {
			s := newServer(t, "synchronous_standby_names = '"+names+"'", "synchronous_commit = local")
			examine(t, s.config("postgres", "a"), "fault source shop: synchronous_standby_names is")
		})
	}
}

func TestTheOwnerOfATableKeepsIt(t *testing.T) {
	s := newServer(t)
	s.sql("ALTER ROLE app REPLICATION; GRANT CREATE ON DATABASE postgres TO app; CREATE ROLE shop; ALTER TABLE a OWNER TO shop")
	s.fix(s.config("app", "a"), "fault source shop: table public.a: the source's user may not read it", "fault source shop: .* does not own it")
	follow(t, daemontest.Start(t, s.yaml("app", "a")))
	check.Equal(t, s.sql("SELECT tableowner FROM pg_tables WHERE tablename = 'a'"), "shop")
}

func TestPostgresTargets(t *testing.T) {
	s := newServer(t)
	examine(t, parse(t.TempDir(), "sources: [{name: shop, url: %q, tables: [a]}]\ntargets: [{name: self, url: %q}]",
		s.URL("postgres"), strings.Replace(s.URL("postgres"), "127.0.0.1", "localhost", 1)), "fault target self: .* is the database of source shop")
	s.fix(parse(t.TempDir(), "targets: [{name: copy, url: %q}]", s.as("app", "copy")), "fault target copy: the role app may not write as a replica → .*session_replication_role")
	examine(t, parse(t.TempDir(), "targets: [{name: copy, url: %q}]", s.as("app", "copy")), "fault target copy: the role app lacks CREATE ON DATABASE")

	d := daemontest.Start(t, s.yaml("postgres", "a"))
	follow(t, d)
	d.Stop()
	c := d.Config
	c.Targets = parse(t.TempDir(), "targets: [{name: copy, url: %q, partition: 0/2}]", s.URL("copy")).Targets
	examine(t, c, "fault target copy: it would halt: it was fed with other tables or another partition")

	e, log := checker{Config: d.Config}, new(logInfo)
	seeding := span.NewPosition(connector.SeedingID, 1, 1, 1)
	expect(t, only(func(s exam.Report) {
		e.reportPosition(s, c.Targets[0], seeding, log.check(t.Context(), c.Targets[0], seeding), log)
		e.reportPosition(s, c.Targets[0], span.Position{}, txlog.ErrTrimmed, log)
	}), "warning it: a reseed from its source is under way", "fault it: it would halt: .* → .*rebuild it from its source")
}

func TestDivergedTableIsAFaultWhetherTheDaemonRunsOrNot(t *testing.T) {
	s := newServer(t)
	d := daemontest.Start(t, strings.Replace(s.yaml("postgres", "a"), "targets: [", "targets: [{name: lake, url: 'delta://lake', tables: [public.a], repair: manual}, ", 1))
	admin := follow(t, d)
	s.sql("ALTER TABLE a ADD n int DEFAULT 5")
	_, err := admin.Wait(t.Context(), &pb.WaitRequest{Sources: []string{"shop"}})
	check.Error(t, err, "diverged")
	examine(t, d.Config, "fault daemon: .*public.a.* diverged.* → .*logplayer source recopy shop public.a")
	d.Stop()
	examine(t, d.Config, "fault source shop: table public.a has diverged.* → .*logplayer source recopy shop public.a")
}

func TestAColumnThatATableWithOmitGainsIsOnlyAWarning(t *testing.T) {
	s := newServer(t)
	s.sql("CREATE TABLE people (id int PRIMARY KEY, ssn text)")
	d := daemontest.Start(t, s.yaml("postgres", "{name: people, omit: [ssn]}"))
	admin := follow(t, d)
	s.sql("ALTER TABLE people ADD phone text")
	check.Must(admin.Wait(t.Context(), &pb.WaitRequest{Sources: []string{"shop"}}))
	d.Stop()
	examine(t, d.Config, `warning source shop: table public.people: .*has since gained "phone".* → Omit that too`)
}

func TestRowsThatTheFirstCopyWouldMeetAreAFaultBeforeAndAfterTheHalt(t *testing.T) {
	s := newServer(t)
	pgtest.SQL(t, s.URL("copy"), "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (7)")
	examine(t, s.config("postgres", "a"), "fault target copy: it would halt: the first copy would remove the rows that are in public.a")
	d := daemontest.Start(t, s.yaml("postgres", "a"))
	conn := check.Must(rpc.Dial(d.Config.Listen))
	defer conn.Close()
	_, err := pb.NewAdminClient(conn).Wait(t.Context(), &pb.WaitRequest{Sources: []string{"shop"}})
	check.Error(t, err, "target copy halted")
	examine(t, d.Config, "fault daemon: target copy halted: .* → .*logplayer target reseed copy")
}

func TestRowsInATableThatIsAddedLaterAreAFaultToo(t *testing.T) {
	s := newServer(t)
	d := daemontest.Start(t, s.yaml("postgres", "a"))
	follow(t, d)
	d.Stop()
	s.sql("CREATE TABLE b (id int PRIMARY KEY)")
	pgtest.SQL(t, s.URL("copy"), "CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (7)")
	d.Config.Sources = s.config("postgres", "a, b").Sources
	examine(t, d.Config, "fault target copy: it would halt: the first copy would remove the rows that are in public.b →")
}
