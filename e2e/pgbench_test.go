//go:build e2e && postgres

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

var killSeed = flag.Uint64("kill-seed", 0, "repeats the order and pauses of the kills under pgbench (default random)")

func TestPgbenchReachesThreeShardsThroughKills(t *testing.T) {
	seed := cmp.Or(*killSeed, rand.Uint64())
	t.Logf("-kill-seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	f := startFleet(t)
	stopLoad := f.startPgbench()
	check.Eventually(t, time.Minute, "pgbench's first commit", func() bool { return f.sql("SELECT count(*) FROM pgbench_history") != "0" })
	check.OK(t, f.Daemon.Start(t.Context()))

	// A copy that is cut short starts again, so each of these can meet it.
	inCopy := 0
	for _, v := range []victim{f.daemon(), f.postgres(f.source, pgserver.Immediate), f.daemon(), f.postgres(f.shards[0], pgserver.Kill)} {
		if f.awaitCopy(1 + random.Uint64N(50_000)) {
			inCopy++
		}
		v.kill()
		v.start()
	}
	if inCopy == 0 {
		t.Fatal("no kill came during the first copy")
	}
	f.run("wait", "--source", "bank", "--timeout", "1m")

	victims := []victim{f.daemon(), f.daemon(), f.daemon(), f.daemon()}
	for _, server := range append(slices.Clone(f.shards), f.source) {
		victims = append(victims, f.postgres(server, pgserver.Kill), f.postgres(server, pgserver.Immediate))
	}
	victims = slices.Repeat(victims, 10)
	random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	pause := func() { time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond)))) }
	for group := range slices.Chunk(victims, 3) {
		for _, together := range [][]victim{group[:1], group[1:]} {
			f.awaitFlow()
			for _, v := range together {
				pause()
				v.kill()
			}
			for _, v := range together {
				pause()
				v.start()
			}
		}
	}
	f.awaitFlow()
	stopLoad()

	f.run("wait", "--source", "bank", "--timeout", "1m")
	check.Equal(t, f.sql("SELECT count(DISTINCT change) FROM done"), fmt.Sprint(len(extraChanges)))
	t.Logf("%d kills in the first copy and %d after; %s rows of history; besides pgbench's own changes: %s", inCopy, len(victims),
		f.sql("SELECT count(*) FROM pgbench_history"), f.sql("SELECT json_object_agg(change, n) FROM (SELECT change, count(*) n FROM done GROUP BY 1) d"))
	f.importShards()
	check.Equal(t, f.differences(), nil)
	f.run("verify")

	// Both checks can fail: one more copy of a row that a shard has already is enough.
	pgtest.SQL(t, f.shards[1].URL("postgres"), "INSERT INTO pgbench_history SELECT * FROM pgbench_history LIMIT 1")
	check.Equal(t, f.differences(), []string{"pgbench_history: 0 rows missing, 1 too many"})
	output, err := f.command("verify", "--target", "shard-1").CombinedOutput()
	check.Error(t, err, "exit status 1")
	check.Contains(t, string(output), "pgbench_history")
}

// A fleet is a source with pgbench's tables, three shards, and their daemon.
type fleet struct {
	cluster
	source *pgserver.Server
	shards []*pgserver.Server
	down   map[*pgserver.Server]bool
	// outages counts the source's kills and starts, so it is odd while the source is down.
	outages atomic.Int64
}

// startFleet leaves the daemon to be started.
func startFleet(t *testing.T) *fleet {
	// No kill empties the page cache, so syncing would only make each recovery longer.
	start := func() *pgserver.Server {
		return pgtest.Start(t, "fsync = off", "checkpoint_timeout = 30s", "max_wal_size = 64MB")
	}
	f := &fleet{cluster: cluster{&proc.Cluster{}, t, t.TempDir()}, source: start(), down: map[*pgserver.Server]bool{}}
	if output, err := f.source.Command("pgbench", "-i", "-s", "2", f.source.URL("postgres")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	f.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL; CREATE TABLE done (change text)")
	config := fmt.Sprintf(`
sources:
  - name: bank
    url: %s
    tables:
      - {name: pgbench_branches, shard_by: all}
      - {name: pgbench_history, shard_by: aid}
      - {name: pgbench_accounts, shard_by: aid}
      - pgbench_tellers
targets:
`, f.source.URL("postgres"))
	for i := range 3 {
		f.shards = append(f.shards, start())
		config += fmt.Sprintf("  - {name: shard-%d, url: %q, partition: %[1]d/3}\n", i, f.shards[i].URL("postgres"))
	}
	path := filepath.Join(f.folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	f.Daemon = proc.New(binary, "serve", "--config", path)
	t.Cleanup(func() {
		f.Daemon.Kill()
		if t.Failed() {
			t.Logf("the daemon said:\n%s\nthe source said:\n%s", f.Daemon.Output(), f.source.Output())
		}
	})
	return f
}

func (f *fleet) sql(statements string) string {
	f.t.Helper()
	return pgtest.SQL(f.t, f.source.URL("postgres"), statements)
}

const someHistory = "ctid = (SELECT ctid FROM pgbench_history WHERE aid >= :aid LIMIT 1)"

// extraChanges are what pgbench's own script lacks. Each notes in the table done that it changed a row.
var extraChanges = map[string]string{
	"delete history":    "DELETE FROM pgbench_history WHERE " + someHistory,
	"update history":    "UPDATE pgbench_history SET delta = delta + 1, filler = 'updated' WHERE " + someHistory,
	"move history":      "UPDATE pgbench_history SET aid = aid / 2 WHERE " + someHistory,
	"duplicate history": "INSERT INTO pgbench_history SELECT h.* FROM pgbench_history h, generate_series(1, 2) WHERE " + someHistory,
	"rekey an account":  "UPDATE pgbench_accounts SET aid = -aid WHERE aid IN (:aid, -:aid)",
	"rekey a teller":    "UPDATE pgbench_tellers SET tid = -tid WHERE tid IN (1, -1)",
	"rekey a branch":    "UPDATE pgbench_branches SET bid = -bid WHERE bid IN (2, -2)",
}

// startPgbench runs pgbench, and again whenever a kill of the source ends it.
func (f *fleet) startPgbench() (stop func()) {
	args := []string{"-n", "-c", "4", "-R", "600", "-T", "3600", "-b", "tpcb-like@20"}
	for name, statement := range extraChanges {
		// A crash of the source may take these commits back, and then no shard may have them.
		script := fmt.Sprintf("\\set aid random(1, 200000)\nBEGIN;\nSET LOCAL synchronous_commit = off;\n"+
			"WITH changed AS (%s RETURNING 1) INSERT INTO done SELECT '%s' FROM changed LIMIT 1;\nEND;\n", statement, name)
		path := filepath.Join(f.source.Dir, name+".sql")
		check.OK(f.t, os.WriteFile(path, []byte(script), 0o644))
		args = append(args, "-f", path)
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for retry.Sleep(ctx, 10*time.Millisecond, nil) == nil {
			outages := f.outages.Load()
			if outages%2 == 1 {
				continue
			}
			var output bytes.Buffer
			cmd := f.source.Command("pgbench", append(args, f.source.URL("postgres"))...)
			cmd.Stdout, cmd.Stderr = &output, &output
			err := cmd.Start()
			if err == nil {
				spare := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
				err = cmd.Wait()
				spare()
			}
			// It goes on with its other clients when a statement fails for one.
			if f.outages.Load() == outages && (ctx.Err() == nil || strings.Contains(output.String(), "aborted")) {
				f.t.Errorf("pgbench failed while the source was up: %v: %s", err, &output)
				return
			}
		}
	})
	f.t.Cleanup(wg.Wait)
	return func() {
		cancel()
		wg.Wait()
		check.Eventually(f.t, time.Minute, "the end of pgbench's sessions", func() bool {
			return f.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'") == "0"
		})
	}
}

// A victim may be killed or started twice in a row.
type victim struct{ kill, start func() }

func (f *fleet) daemon() victim {
	return victim{f.Daemon.Kill, func() {
		if !f.Daemon.Running() {
			check.OK(f.t, f.Daemon.Start(f.t.Context()))
		}
	}}
}

func (f *fleet) postgres(server *pgserver.Server, way syscall.Signal) victim {
	turn := func(down bool, do func() error) func() {
		return func() {
			if f.down[server] == down {
				return
			}
			f.down[server] = down
			if server == f.source && down {
				f.outages.Add(1)
			}
			check.OK(f.t, do())
			if server == f.source && !down {
				f.outages.Add(1)
			}
		}
	}
	return victim{
		kill:  turn(true, func() error { return server.Stop(f.t.Context(), way) }),
		start: turn(false, func() error { return server.Start(f.t.Context()) }),
	}
}

// await polls the daemon's status. Nothing that a kill does may need a person.
func (f *fleet) await(what string, condition func(*pb.StatusResponse) bool) {
	f.t.Helper()
	conn := check.Must(rpc.Dial(f.Daemon.Addr))
	defer conn.Close()
	check.Eventually(f.t, time.Minute, what, func() bool {
		status, err := pb.NewAdminClient(conn).Status(f.t.Context(), &pb.StatusRequest{})
		check.OK(f.t, err)
		for _, state := range []string{source.Halted, source.Diverged, source.Refused} {
			if strings.Contains(status.String(), `"`+state+`"`) {
				f.t.Fatalf("something is %s: %v", state, status)
			}
		}
		return condition(status)
	})
}

// awaitCopy waits until so many accounts have been copied, and tells whether that copy is still going.
func (f *fleet) awaitCopy(rows uint64) (going bool) {
	f.t.Helper()
	f.await("the copy of the accounts", func(status *pb.StatusResponse) bool {
		accounts := status.GetSources()[0].GetTables()[2]
		going = accounts.GetState() == source.Copying
		return going && accounts.GetCopiedRows() >= rows || accounts.GetState() == source.Live
	})
	return going
}

// awaitFlow waits until every shard has an entry that the log lacks now, so that a kill meets work.
func (f *fleet) awaitFlow() {
	f.t.Helper()
	var last uint64
	f.await("new entries on every shard", func(status *pb.StatusResponse) bool {
		last = cmp.Or(last, status.GetLog().GetLast())
		return !slices.ContainsFunc(status.GetTargets(), func(t *pb.TargetStatus) bool { return t.GetIndex() <= last })
	})
}

// importShards shows each shard's tables in the source, as the schemas shard0, shard1 and shard2.
func (f *fleet) importShards() {
	f.sql("CREATE EXTENSION postgres_fdw")
	for i, shard := range f.shards {
		f.sql(fmt.Sprintf(`
			CREATE SERVER shard%d FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '%d', dbname 'postgres', fetch_size '10000');
			CREATE USER MAPPING FOR postgres SERVER shard%[1]d OPTIONS (user 'postgres');
			CREATE SCHEMA shard%[1]d;
			IMPORT FOREIGN SCHEMA public FROM SERVER shard%[1]d INTO shard%[1]d`, i, shard.Port))
	}
}

// differences compares the source with its shards in SQL, with no help from the product.
func (f *fleet) differences() (found []string) {
	f.t.Helper()
	compare := func(table, copied string) {
		counts := f.sql(fmt.Sprintf(`SET work_mem = '128MB'; WITH copied AS (%s)
			SELECT (SELECT count(*) FROM (TABLE %s EXCEPT ALL TABLE copied) missing), (SELECT count(*) FROM (TABLE copied EXCEPT ALL TABLE %[2]s) extra)`, copied, table))
		if missing, extra, _ := strings.Cut(counts, "|"); counts != "0|0" {
			found = append(found, fmt.Sprintf("%s: %s rows missing, %s too many", table, missing, extra))
		}
	}
	sharded := []string{"pgbench_accounts", "pgbench_tellers", "pgbench_history"}
	for _, table := range sharded {
		compare(table, fmt.Sprintf("TABLE shard0.%s UNION ALL TABLE shard1.%[1]s UNION ALL TABLE shard2.%[1]s", table))
	}
	var places []string
	for i := range f.shards {
		compare("pgbench_branches", fmt.Sprintf("TABLE shard%d.pgbench_branches", i))
		for _, table := range sharded {
			if f.sql(fmt.Sprintf("SELECT EXISTS (TABLE shard%d.%s)", i, table)) != "t" {
				found = append(found, fmt.Sprintf("%s is empty on shard %d", table, i))
			}
		}
		places = append(places, fmt.Sprintf("SELECT aid, %d FROM shard%[1]d.pgbench_accounts UNION ALL SELECT aid, %[1]d FROM shard%[1]d.pgbench_history", i))
	}
	split := f.sql("SELECT count(*) FROM (SELECT FROM (" + strings.Join(places, " UNION ALL ") + ") p (aid, shard) GROUP BY aid HAVING min(shard) < max(shard)) s")
	if split != "0" {
		found = append(found, split+" accounts have rows on more than one shard")
	}
	return found
}
