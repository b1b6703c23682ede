//go:build e2e && postgres

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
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
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

var (
	migrationSeed  = flag.Uint64("migration-seed", 0, "repeats the statements and kills of the random migrations (default random)")
	migrationCount = flag.Int("migrations", 200, "how many random migrations must succeed")
)

// A migrationRun is a source that changes at random. A PostgreSQL target takes all of its tables, two shards and a lake take
// those that may be sharded, and a key-value target those that always have a key.
type migrationRun struct {
	*fleet
	generator *ddlGenerator
	conn      *pgconn.PgConn
	script    []string // the transactions that have committed

	mu      sync.Mutex
	states  map[string]bool // each table's name with each digest that it has had
	samples int
}

func TestRandomMigrationsThroughKills(t *testing.T) {
	seed := cmp.Or(*migrationSeed, rand.Uint64())
	t.Logf("-migration-seed %d", seed)
	r := startMigrationRun(t, seed)
	ctx, stopSampling := context.WithCancel(t.Context())
	var sampling sync.WaitGroup
	sampling.Go(func() { r.keepSampling(ctx) })
	defer sampling.Wait()
	defer stopSampling()

	g, kills, downFor := r.generator, 0, 0
	for done := 0; done < *migrationCount && !t.Failed(); {
		if !r.commit(g.transaction(true)) {
			continue
		}
		done++
		for range g.IntN(4) {
			r.commit(g.transaction(false))
		}
		downFor--
		switch n := g.IntN(60); {
		case done%50 == 0:
			r.compare()
		case downFor == 0:
			r.daemon().start()
		case n < 3:
			r.Daemon.Kill()
			kills, downFor = kills+1, 1+g.IntN(pick(g, 1, 15))
		case n < 5:
			r.crash(pick(g, r.source, r.shards[0]))
			kills++
		case n < 30 && r.Daemon.Running(): // so that the migration is met by itself
			r.run("wait", "--source", "shop", "--timeout", "1m")
		}
	}
	r.compare()
	stopSampling()
	sampling.Wait()
	check.Equal(t, r.samples > 0, true)
	t.Logf("%d migrations in %d transactions, with %d kills and %d samples of a table", *migrationCount, len(r.script), kills, r.samples)
}

func startMigrationRun(t *testing.T, seed uint64) *migrationRun {
	f := &fleet{cluster: cluster{&proc.Cluster{}, t, t.TempDir()}, down: map[*pgserver.Server]bool{}}
	const frequentCheckpoints = "max_wal_size = 64MB" // which keep a recovery short
	f.source, f.shards = pgtest.Start(t, "fsync = off", frequentCheckpoints), []*pgserver.Server{pgtest.Start(t, "fsync = off", frequentCheckpoints)}
	f.sql("CREATE TYPE mood AS ENUM ('label 0', 'label 1'); CREATE DOMAIN positive AS integer")
	config := fmt.Sprintf("sources: [{name: shop, url: %q, copy_bytes_per_second: 4MB}]\ntargets:\n  - {name: copy, url: %q}\n"+
		"  - {name: kv, url: bolt://kv, tables: ['public.k*']}\n", f.source.URL("postgres"), f.shards[0].URL("postgres"))
	config += "  - {name: lake, url: 'delta://lake/{schema}/{table}', rows: latest, tables: ['public.s*'], commit_interval: 5ms}\n"
	for i := range 2 {
		database := fmt.Sprint("half", i)
		pgtest.SQL(t, f.shards[0].URL("postgres"), "CREATE DATABASE "+database)
		config += fmt.Sprintf("  - {name: %s, url: %q, tables: ['public.s*'], partition: %d/2}\n", database, f.shards[0].URL(database), i)
	}
	path := filepath.Join(f.folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	f.Daemon = proc.New(binary, "serve", "--config", path)
	r := &migrationRun{fleet: f, generator: &ddlGenerator{Rand: rand.New(rand.NewPCG(seed, 0))}, states: map[string]bool{}}
	t.Cleanup(func() {
		f.Daemon.Kill()
		if t.Failed() {
			t.Logf("the daemon said:\n%s\nthe last transactions:\n%s", f.Daemon.Output(), strings.Join(r.script[max(len(r.script)-200, 0):], "\n"))
		}
	})
	check.OK(t, f.Daemon.Start(t.Context()))
	r.conn = check.Must(pgconn.Connect(t.Context(), f.source.URL("postgres")))
	return r
}

func (r *migrationRun) crash(server *pgserver.Server) {
	v := r.postgres(server, pgserver.Immediate)
	v.kill()
	v.start()
	_ = r.conn.Close(r.t.Context())
	r.conn = check.Must(pgconn.Connect(r.t.Context(), r.source.URL("postgres")))
}

// digestsSQL gives the name and the digest of each plain table whose name matches. It leaves out what a target may get a
// moment after later rows, since the stream does not tell its place: partitions, labels and generated columns.
const digestsSQL = `SELECT relname || ' ' || names || ' ' || (xpath('//digest/text()', query_to_xml(format(
		'SELECT count(*) || '' '' || coalesce(sum(hashtextextended(ROW(%%s)::text, 0)), 0) AS digest FROM %%I', names, relname), false, true, '')))[1]
	FROM pg_class c, LATERAL (SELECT string_agg(attname, ',' ORDER BY attname) names FROM pg_attribute
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND atttypid <> coalesce(to_regtype('mood'), 0)) described
	WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname ~ '^(%s)$'`

var plainTables = regexp.MustCompile(`\b[ksu]\d\b`)

// commit reports false if the source refuses a transaction. It notes the states that this leaves, before it commits. Those
// just before its migration count too, since the stream does not tell the place of one that no write follows.
func (r *migrationRun) commit(parts []string) bool {
	ctx, statements := r.t.Context(), strings.Join(parts, "; ")
	if strings.HasPrefix(statements, "VACUUM") {
		r.script = append(r.script, statements)
		return r.conn.Exec(ctx, statements).Close() == nil
	}
	pgtest.On(r.t, r.conn, "BEGIN")
	var digests []string
	for _, part := range parts {
		if err := r.conn.Exec(ctx, part).Close(); err != nil {
			// A partition with no replica identity refuses updates only if the source has published it.
			if strings.Contains(err.Error(), "replica identity") || pg.Code(err) == "" {
				r.t.Fatalf("%s: %v", statements, err)
			}
			pgtest.On(r.t, r.conn, "ROLLBACK")
			return false
		}
		if tables := plainTables.FindAllString(part, -1); tables != nil {
			digests = append(digests, strings.Split(pgtest.On(r.t, r.conn, fmt.Sprintf(digestsSQL, strings.Join(tables, "|"))), "\n")...)
		}
	}
	r.mu.Lock()
	for _, digest := range digests {
		r.states[digest] = true
	}
	r.mu.Unlock()
	r.script = append(r.script, statements)
	r.generator.tables = nil
	check.OK(r.t, json.Unmarshal([]byte(cmp.Or(pgtest.On(r.t, r.conn, "COMMIT;"+ddlTablesSQL), "[]")), &r.generator.tables))
	return true
}

// keepSampling checks that each plain table of the unsharded target is a state that the source has had.
func (r *migrationRun) keepSampling(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := pgconn.Connect(ctx, r.shards[0].URL("postgres"))
		for err == nil || pg.Code(err) == "42P01" { // there may be no such table just now
			err = r.sample(ctx, conn, fmt.Sprintf("%c%d", "ksu"[rand.IntN(3)], rand.IntN(3)))
			_ = retry.Sleep(ctx, 10*time.Millisecond, nil) // the next sample fails too
		}
		if conn != nil {
			_ = conn.Close(ctx)
		}
		_ = retry.Sleep(ctx, 10*time.Millisecond, nil)
	}
}

func (r *migrationRun) sample(ctx context.Context, conn *pgconn.PgConn, table string) error {
	defer func() { _ = conn.Exec(ctx, "ROLLBACK").Close() }()
	results, err := conn.Exec(ctx, "BEGIN; LOCK "+table+" IN ACCESS SHARE MODE;"+fmt.Sprintf(digestsSQL, table)).ReadAll()
	if err != nil || len(results[2].Rows) == 0 {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples++
	if digest := string(results[2].Rows[0][0]); !r.states[digest] {
		r.t.Errorf("the source has never had this table: %s", digest)
		r.states[digest] = true
	}
	return nil
}

// compare waits for the targets, and compares each with the source in SQL.
func (r *migrationRun) compare() {
	r.daemon().start()
	r.run("wait", "--source", "shop", "--timeout", "1m")
	pgtest.SameTables(r.t, r.shards[0].URL("postgres"), r.source.URL("postgres"))
	sameLake(r.t, r.source.URL("postgres"), filepath.Join(r.folder, "lake"), "^s")
	r.run("verify")
	records := map[string][]string{}
	for line := range strings.Lines(string(r.run("dump", "--target", "kv"))) {
		var record struct {
			Table string
			Value json.RawMessage
		}
		check.OK(r.t, json.Unmarshal([]byte(line), &record))
		records[record.Table] = append(records[record.Table], string(record.Value))
	}
	for _, t := range r.generator.tables {
		var names []string
		for _, c := range t.Columns {
			names = append(names, c.Name)
		}
		rowsOf := func(url, from string) []string {
			return slices.Collect(strings.Lines(pgtest.SQL(r.t, url, fmt.Sprintf("SELECT md5(ROW(%s)::text) FROM %s UNION ALL SELECT '' ", strings.Join(names, ", "), from))))
		}
		var got []string
		switch t.Name[0] {
		case keyedTable:
			got = rowsOf(r.source.URL("postgres"), fmt.Sprintf("json_populate_recordset(NULL::%s, '[%s]')", t.Name, strings.Join(records["public."+t.Name], ",")))
			delete(records, "public."+t.Name)
		case shardedTable:
			got = slices.Concat(rowsOf(r.shards[0].URL("half0"), t.Name), rowsOf(r.shards[0].URL("half1"), t.Name))
		default:
			continue
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(rowsOf(r.source.URL("postgres"), t.Name)))) {
			r.t.Fatalf("the shards have other rows of %s than the source", t.Name)
		}
	}
	check.Equal(r.t, len(records), 0)
}
