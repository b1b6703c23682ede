//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// A shop is a site that is set up as docs/postgres.md says, with passwords and no superuser.
type shop struct {
	*site
	source *pgserver.Server
	shards []*pgserver.Server
	blocks []string
}

const shopSchema = `CREATE TABLE customers (id int PRIMARY KEY, visits int);
	CREATE TABLE orders (id serial PRIMARY KEY, customer_id int REFERENCES customers, note text);
	CREATE TABLE countries (code text PRIMARY KEY); CREATE TABLE visits (at int);
	INSERT INTO customers SELECT generate_series(1, 50), 0; INSERT INTO orders (customer_id) SELECT id FROM customers; INSERT INTO countries VALUES ('CH')`

func (s *shop) sql(statements string) string {
	return pgtest.SQL(s.t, s.source.URL("shop"), statements)
}

func newShop(t *testing.T) *shop {
	s := &shop{site: newSite(t)}
	for _, m := range fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/postgres.md"))), 6) {
		s.blocks = append(s.blocks, m[2])
	}
	prepare := func(server *pgserver.Server, host, database, statements string) {
		for statement := range strings.Lines(statements) {
			pgtest.SQL(t, server.URL(database), statement)
		}
		check.OK(t, os.WriteFile(server.Dir+"/data/pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"), 0))
		pgtest.SQL(t, server.URL(database), "SELECT pg_reload_conf()")
		s.stands("@"+host+"/", fmt.Sprintf("@127.0.0.1:%d/", server.Port))
	}
	s.source = pgtest.Start(t)
	pgtest.SQL(t, s.source.URL("postgres"), "CREATE ROLE shop")
	pgtest.SQL(t, s.source.URL("postgres"), "CREATE DATABASE shop OWNER shop")
	s.sql("SET ROLE shop;" + shopSchema)
	prepare(s.source, "db", "shop", s.blocks[0])
	for i := range 3 {
		s.shards = append(s.shards, pgtest.Start(t))
		prepare(s.shards[i], fmt.Sprint("shard-", i), "postgres", s.blocks[1])
	}
	s.must("mkdir -p /etc/logplayer && ln -s /etc/logplayer/logplayer.yaml .")
	check.OK(t, os.WriteFile(s.path("/etc/logplayer/logplayer.yaml"), []byte(s.path("listen: 127.0.0.1:7600\n"+s.blocks[2])), 0o600))

	before, serve, _ := strings.Cut(s.blocks[3], "logplayer serve")
	s.must("set -e\n" + before)
	export, _, _ := strings.Cut(before, "\n")
	daemon := proc.New("sh", "-c", fmt.Sprintf(`cd %s && %s && exec bin/logplayer serve %s "$@"`, s.root, export, strings.Trim(serve, " &\n")), "sh")
	daemon.Addr, s.services["logplayer"] = s.services["logplayer"].Addr, daemon
	t.Cleanup(daemon.Kill)
	check.OK(t, daemon.Start(t.Context()))
	return s
}

// diverge gives a table, for a moment, a key that is too long for the log.
func (s *shop) diverge() {
	s.sql("INSERT INTO countries VALUES (repeat('x', 20000)); DELETE FROM countries WHERE code <> 'CH'")
}

func TestPostgresPage(t *testing.T) {
	s := newShop(t)
	output := s.must("set -e\n" + s.blocks[4])
	check.Equal(t, strings.Count(output, "equal to the source, 0 different"), 3)
	_, routed, _ := strings.Cut(output, "shard-2: at index")
	for i, shard := range s.shards {
		has := pgtest.SQL(t, shard.URL("shop"), "SELECT count(*) FROM customers c JOIN orders ON customer_id = c.id, countries WHERE c.id = 42")
		check.Equal(t, has == "1", strings.Contains(routed, fmt.Sprint("shard-", i)))
	}
	shown := s.must("logplayer status; logplayer status --json") + s.services["logplayer"].Output()
	check.Equal(t, strings.Contains(shown, "choose"), false)
	s.must(s.blocks[5])
	check.Equal(t, s.sql("SELECT count(*) FROM pg_replication_slots"), "0")
}

func init() {
	withShop := func(heading string, incident func(*shop)) {
		incidents[heading] = func(blank *site) {
			s := newShop(blank.t)
			s.must("logplayer wait --source shop")
			s.stands("psql -h db shop", fmt.Sprintf("%s/psql '%s'", check.Must(pgserver.Bin()), s.source.URL("shop")))
			incident(s)
			s.follow(heading)
			s.sql("UPDATE customers SET visits = visits + 1")
			s.must("logplayer wait --source shop --timeout 1m && logplayer verify")
			blank.followed = s.followed
		}
	}
	withShop("A source is suspended", func(s *shop) {
		s.sql("ALTER ROLE logplayer NOLOGIN; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'logplayer'")
		s.awaitStatus("not permitted to log in")
	})
	withShop("A source has halted", func(s *shop) {
		s.systemctl("stop", "logplayer")
		check.Eventually(s.t, time.Minute, "the slot to be let go", func() bool { return s.sql("SELECT active FROM pg_replication_slots") == "f" })
		s.sql("DELETE FROM orders WHERE id < 9; SELECT pg_drop_replication_slot('logplayer_shop')")
		s.systemctl("start", "logplayer")
		s.awaitStatus("shop halted")
	})
	withShop("A table has diverged", func(s *shop) {
		s.diverge()
		s.awaitStatus("diverged")
	})
	withShop("A table is repairing", func(s *shop) {
		s.must("sed -i 's/^    tables:/    copy_bytes_per_second: 64KiB\\n&/' /etc/logplayer/logplayer.yaml && logplayer reload")
		s.sql("INSERT INTO orders (customer_id, note) SELECT 1, repeat('x', 1000) FROM generate_series(1, 5000); ALTER TABLE orders ALTER id TYPE bigint")
		s.awaitStatus("repairing")
	})
	withShop("A target has rows of its own", func(s *shop) {
		pgtest.SQL(s.t, s.shards[0].URL("shop"), "SET ROLE logplayer; CREATE TABLE public.visits (at int); INSERT INTO public.visits VALUES (7)")
		s.sql("ALTER TABLE visits REPLICA IDENTITY FULL")
		s.must("sed -i 's/^    tables:/&\\n      - visits/' /etc/logplayer/logplayer.yaml && logplayer reload")
		s.awaitStatus("shard-0 halted")
	})
	withShop("A table is refused", func(s *shop) {
		s.must("sed -i 's/^    tables:/&\\n      - visits/' /etc/logplayer/logplayer.yaml && logplayer reload")
		s.awaitStatus("refused")
	})
}
