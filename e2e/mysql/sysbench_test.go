//go:build e2e && mysql && postgres

package mysql_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/pagetest"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

var rounds = flag.Int("sysbench-rounds", 2, "how often each process is killed")

func TestThePagesExample(t *testing.T) {
	source, target := mysqltest.Start(t), pgtest.Start(t, "fsync = off")
	source.SQL(t, "CREATE DATABASE shop; CREATE TABLE shop.orders (id int PRIMARY KEY); INSERT INTO shop.orders VALUES (1)")
	_, port, _ := net.SplitHostPort(source.Addr)
	output := pagetest.Run(t, "mysql.md", "mysql -h db", "mariadb --no-defaults -h 127.0.0.1 -P "+port, "@db/", "@"+source.Addr+"/", "'%'", "'localhost'",
		"postgres://app@new/shop", target.URL("postgres"))
	check.Contains(t, output, "copy")
	check.Equal(t, pgtest.SQL(t, target.URL("postgres"), "SELECT id, paid FROM shop.orders"), "1|0")
}

// A site is a source that feeds two shards, PostgreSQL and a lake.
type site struct {
	*testing.T
	source   *mysqltest.Server
	shards   []*mysqltest.Server
	postgres *pgserver.Server
	daemon   *proc.Server
	folder   string
	// added has the columns that migrations have given each table, and columns counts all of those.
	added   map[string][]string
	columns int
}

var binary = filepath.Join(pagetest.Root(), "bin/logplayer")

func TestSysbenchThroughKillsAndMigrations(t *testing.T) {
	s := &site{T: t, source: mysqltest.Start(t), postgres: pgtest.Start(t), folder: t.TempDir(), added: map[string][]string{}}
	s.shards = []*mysqltest.Server{mysqltest.Start(t, "--skip-log-bin"), mysqltest.Start(t, "--skip-log-bin")}
	for _, server := range append(s.shards, s.source) {
		server.SQL(t, "CREATE DATABASE shop")
	}
	check.OK(t, s.sysbench("prepare").Run())
	// sysbench deletes a row in each transaction, which cascades.
	s.sql("CREATE TABLE notes (id int AUTO_INCREMENT PRIMARY KEY, of_row int, FOREIGN KEY (of_row) REFERENCES sbtest3 (id) ON DELETE CASCADE)")
	s.startDaemon(fmt.Sprintf(`
  - {name: shard-0, url: %q, partition: 0/2}
  - {name: shard-1, url: %q, partition: 1/2}
  - {name: postgres, url: %q}
  - {name: lake, url: "delta://lake/{table}", rows: latest}`, s.shards[0].URL("shop"), s.shards[1].URL("shop"), s.postgres.URL("postgres")))
	kills := []func(){
		func() { s.daemon.Kill(); check.OK(t, s.daemon.Start(t.Context())) },
		func() { s.restart(s.source) }, func() { s.restart(s.shards[0]) }, func() { s.restart(s.shards[1]) },
		func() {
			check.OK(t, s.postgres.Stop(t.Context(), syscall.SIGKILL))
			check.OK(t, s.postgres.Start(t.Context()))
		},
	}
	for range *rounds {
		stop := s.write()
		for _, i := range rand.Perm(len(kills) + 3) { // the daemon is killed more often
			for range 3 {
				s.awaitWrites()
				s.migrate()
			}
			kills[max(i-3, 0)]()
		}
		s.awaitWrites()
		stop()
		s.compare()
	}
}

func (s *site) sql(statements string) string {
	s.Helper()
	return s.source.SQL(s, "USE shop; "+statements)
}

func (s *site) restart(server *mysqltest.Server) {
	server.Kill()
	check.OK(s, server.Start(s.Context()))
}

func (s *site) startDaemon(targets string) {
	config := filepath.Join(s.folder, "logplayer.yaml")
	check.OK(s, os.WriteFile(config, fmt.Appendf(nil, "sources: [{name: shop, url: %q}]\ntargets: %s\n", s.source.URL("shop"), targets), 0o600))
	s.daemon = proc.New(binary, "serve", "--config", config)
	check.OK(s, s.daemon.Start(s.Context()))
	s.Cleanup(func() {
		s.daemon.Kill()
		if s.Failed() {
			s.Log(s.daemon.Output())
		}
	})
}

func (s *site) sysbench(args ...string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(s.source.Addr)
	cmd := exec.CommandContext(s.Context(), "sysbench", append([]string{
		"oltp_write_only", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=root", "--mysql-db=shop", "--tables=3", "--table-size=2000",
	}, args...)...)
	cmd.SysProcAttr = proc.ChildAttributes()
	return cmd
}

// write runs sysbench again and again, since it ends when its server does.
func (s *site) write() (stop func()) {
	var isStopped atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for !isStopped.Load() {
			if s.sysbench("--threads=2", "--time=2", "--rate=150", "--db-ps-mode=disable", "--rand-type=uniform", "run").Run() != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}
	})
	stop = func() { isStopped.Store(true); writer.Wait() }
	s.Cleanup(stop)
	return stop
}

// awaitWrites returns once sysbench has committed some more.
func (s *site) awaitWrites() {
	const query = "SELECT SUM(k) FROM sbtest1"
	for range 3 {
		before := s.sql(query)
		check.Eventually(s, time.Minute, "sysbench", func() bool { return s.sql(query) != before })
	}
}

// migrate keeps the columns that sysbench uses.
func (s *site) migrate() {
	s.columns++
	table, next := fmt.Sprint("sbtest", 1+rand.IntN(3)), fmt.Sprint("c", s.columns)
	added := s.added[table]
	var statement string
	switch choice := rand.IntN(10); {
	case choice < 3 || len(added) == 0:
		types := []string{"int", "bigint unsigned NOT NULL DEFAULT 18446744073709551615", "varchar(20) DEFAULT 'é'", "decimal(6,2) DEFAULT 1.5", "date DEFAULT '2030-01-02'", "enum('a','b') NOT NULL"}
		statement = "ALTER TABLE $t ADD $c " + types[rand.IntN(len(types))] + []string{"", " FIRST", " AFTER k"}[rand.IntN(3)]
		added = append(added, next)
	case choice == 3:
		statement, added = "ALTER TABLE $t DROP "+added[0], added[1:]
	case choice == 4:
		statement, added[0] = "ALTER TABLE $t RENAME COLUMN "+added[0]+" TO $c", next
	case choice == 5:
		statement = fmt.Sprintf("ALTER TABLE $t MODIFY %s varchar(%d); UPDATE $t SET %[1]s = MD5(id) WHERE id %% 7 = 0", added[0], 40+s.columns)
	case choice == 6:
		statement = "ALTER TABLE $t MODIFY k " + []string{"int", "bigint"}[rand.IntN(2)] + " NOT NULL DEFAULT 0"
	case choice == 7 && table != "sbtest3":
		statement = "CREATE TABLE _$t_gho LIKE $t; INSERT INTO _$t_gho SELECT * FROM $t; ALTER TABLE _$t_gho ADD $c int DEFAULT 5; RENAME TABLE $t TO _$t_del, _$t_gho TO $t; DROP TABLE _$t_del"
		added = append(added, next)
	default:
		statement = "DROP TABLE IF EXISTS small; CREATE TABLE small ($c int PRIMARY KEY); INSERT INTO small VALUES (1), (2), (3); RENAME TABLE small TO $t_$c; DROP TABLE IF EXISTS kept; RENAME TABLE $t_$c TO kept"
	}
	s.added[table] = added
	statement = strings.NewReplacer("$t", table, "$c", next).Replace(statement) + "; INSERT IGNORE INTO notes (of_row) SELECT n FROM (SELECT 1 + FLOOR(RAND() * 2000) n FROM sbtest1 LIMIT 20) x"
	s.Log(statement)
	conn := check.Must(s.source.Connect(s.Context()))
	defer conn.Close()
	mysqltest.On(s, conn, "USE shop; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	for one := range strings.SplitSeq(statement, "; ") {
		check.Eventually(s, time.Minute, one, func() bool { return conn.Exec(s.Context(), one) == nil }) // it may lose a deadlock
	}
}

func (s *site) wait() {
	if output, err := exec.Command(binary, "wait", "--source", "shop", "--timeout", "3m", "--addr", s.daemon.Addr).CombinedOutput(); err != nil {
		s.Fatalf("%v: %s", err, output)
	}
}

// compare reads each store with its own means.
func (s *site) compare() {
	s.wait()
	tables := slices.Sorted(strings.FieldsSeq(s.sql("SHOW TABLES")))
	postgres := func(query string) string { return pgtest.SQL(s, s.postgres.URL("postgres"), query) }
	check.Equal(s, slices.Sorted(strings.FieldsSeq(postgres("SELECT tablename FROM pg_tables WHERE schemaname = 'shop'"))), tables)
	for _, table := range tables {
		want, first := s.rowsOf(s.source, table), s.rowsOf(s.shards[0], table)
		s.same(table+" in the shards", want, first+"\n"+s.rowsOf(s.shards[1], table))
		if strings.HasPrefix(table, "sbtest") && (len(first) < len(want)/3 || len(first) > 2*len(want)/3) {
			s.Errorf("the first shard has %d of the %d bytes of %s", len(first), len(want), table)
		}
		s.same(table+" in PostgreSQL", want, postgres(`SELECT (SELECT string_agg(key || '=' || coalesce(value, 'NULL'), ' ' ORDER BY key COLLATE "C") FROM json_each_text(to_json(t))) FROM shop.`+table+" t"))
		read, err := exec.Command(filepath.Join(pagetest.Root(), ".tools/venv/bin/python"), "testdata/rows.py", filepath.Join(s.folder, "lake", table)).CombinedOutput()
		if err != nil {
			s.Fatalf("%v: %s", err, read)
		}
		s.same(table+" in the lake", want, string(read))
	}
}

func (s *site) rowsOf(server *mysqltest.Server, table string) string {
	var fields []string
	for _, name := range slices.Sorted(strings.FieldsSeq(server.SQL(s, "SELECT column_name FROM information_schema.columns WHERE table_schema = 'shop' AND table_name = '"+table+"'"))) {
		fields = append(fields, fmt.Sprintf("CONCAT('%s=', COALESCE(%[1]s, 'NULL'))", name))
	}
	return server.SQL(s, "SELECT CONCAT_WS(' ', "+strings.Join(fields, ", ")+") FROM shop."+table)
}

func (s *site) same(what, want, got string) {
	s.Helper()
	lines := func(text string) []string {
		return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }))
	}
	wanted, found := lines(want), lines(got)
	for i := range max(len(wanted), len(found)) {
		if i >= len(wanted) || i >= len(found) || wanted[i] != found[i] {
			s.Fatalf("%s has %d rows for %d. From the first that differs, it has %q for %q", what, len(found), len(wanted), found[i:min(i+1, len(found))], wanted[i:min(i+1, len(wanted))])
		}
	}
}
