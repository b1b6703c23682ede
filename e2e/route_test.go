//go:build e2e && postgres

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/ops/page"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A sharding is a daemon whose source "shop" feeds the targets s0, s1 and s2, which are databases of its server.
type sharding struct {
	*testing.T
	server *pgserver.Server
	daemon *proc.Server
}

var shardNames = []string{"s0", "s1", "s2"}

func newSharding(t *testing.T, schema, source string) sharding {
	s := sharding{T: t, server: pgtest.Start(t, "fsync = off", "timezone = UTC")}
	s.sql("postgres", schema)
	config := fmt.Sprintf("sources: [{name: shop, url: %q, %s}]\ntargets:\n", s.server.URL("postgres"), source)
	for i, name := range shardNames {
		s.sql("postgres", "CREATE DATABASE "+name)
		config += fmt.Sprintf("  - {name: %s, url: %q, partition: %d/3}\n", name, s.server.URL(name), i)
	}
	path := filepath.Join(t.TempDir(), "logplayer.yaml")
	check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	s.daemon = proc.New(binary, "serve", "--config", path)
	t.Cleanup(s.daemon.Kill)
	check.OK(t, s.daemon.Start(t.Context()))
	s.settle()
	return s
}

func (s sharding) sql(database, statements string) string {
	s.Helper()
	return pgtest.SQL(s, s.server.URL(database), statements)
}

func (s sharding) settle() { s.exits(0, "wait", "--source", "shop", "--timeout", "1m") }

// exits returns a command's standard output, or if it is to fail, its standard error.
func (s sharding) exits(code int, args ...string) string {
	s.Helper()
	cmd, stderr := exec.CommandContext(s.Context(), binary, args...), new(strings.Builder)
	cmd.Env, cmd.Stderr = append(os.Environ(), "LOGPLAYER_ADDR="+s.daemon.Addr), stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		s.Fatalf("%s: %v\n%s", cmd, err, stderr)
	} else if code != 0 {
		return stderr.String()
	}
	return string(stdout)
}

type routed struct {
	Partition string
	Targets   []struct{ Name string }
}

func (s sharding) route(args ...string) []routed {
	s.Helper()
	var route struct{ Values []routed }
	check.OK(s, json.Unmarshal([]byte(s.exits(0, append([]string{"route", "--json"}, args...)...)), &route))
	return route.Values
}

// agrees checks that the rows of a table, by the value of an expression, are in just the shards
// that route names. It returns how many shards have any.
func (s sharding) agrees(table, expression string) (shards int) {
	s.Helper()
	valuesIn := func(database string) []string {
		rows := strings.Split(s.sql(database, fmt.Sprintf("SELECT DISTINCT '=' || v FROM (SELECT format('%%s', %s) v FROM %s WHERE %[1]s IS NOT NULL) r", expression, table)), "\n")
		return slices.Sorted(slices.Values(slices.DeleteFunc(rows, func(row string) bool { return row == "" })))
	}
	all, args, want := valuesIn("postgres"), []string{table, "--"}, map[string][]string{}
	for _, value := range all {
		args = append(args, value[1:])
	}
	for i, r := range s.route(args...) {
		for _, target := range r.Targets {
			want[target.Name] = append(want[target.Name], all[i])
		}
	}
	for _, name := range shardNames {
		check.Equal(s, valuesIn(name), want[name])
	}
	return len(want)
}

func TestRouteAgreesWithWhereRowsArrive(t *testing.T) {
	fill := func(from int) string {
		return strings.ReplaceAll(`INSERT INTO users SELECT n FROM @;
			INSERT INTO orders SELECT n, nullif(n % 17, 3) FROM @;
			INSERT INTO visits SELECT '2026-01-01 00:00+02'::timestamptz + n * interval '1.5 s' FROM @;
			INSERT INTO codes SELECT n::text FROM @;
			INSERT INTO notes SELECT repeat('é', abs(n)) FROM @;
			INSERT INTO lines SELECT n / 4.0, E'<"é\\\t\u2028/' || n, n > 0 FROM @;
			INSERT INTO rates SELECT n FROM @;
			INSERT INTO events SELECT n FROM @;`, "@", fmt.Sprintf("generate_series(%d, %d) n", from, from+29))
	}
	s := newSharding(t, `CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE orders (id int PRIMARY KEY, buyer int);
		CREATE TABLE visits (at timestamptz PRIMARY KEY); CREATE TABLE codes (code char(5) PRIMARY KEY); CREATE TABLE notes (note text);
		CREATE TABLE lines (price numeric(6, 2), item text, paid bool, PRIMARY KEY (item, price, paid));
		CREATE TABLE rates (id int PRIMARY KEY); CREATE TABLE events (n int); ALTER TABLE orders REPLICA IDENTITY FULL;
		ALTER TABLE notes REPLICA IDENTITY FULL; ALTER TABLE events REPLICA IDENTITY FULL;`+fill(-30),
		"tables: [users, {name: orders, shard_by: buyer}, visits, codes, {name: notes, shard_by: note}, lines, {name: rates, shard_by: all}, events]")
	s.sql("postgres", fill(0)) // so that half are copied, and half streamed
	s.settle()
	for table, expression := range map[string]string{
		"users": "id", "orders": "buyer", "visits": "at", "codes": "code", "notes": "note", "lines": "json_build_array(item, price, paid)", "rates": "id",
	} {
		check.Equal(t, s.agrees(table, expression), 3)
	}
	check.Equal(t, s.agrees("events", "n"), 1)
	check.Equal(t, s.sql(s.route("orders", "--null")[0].Targets[0].Name, "SELECT count(*) FROM orders WHERE buyer IS NULL"), "2")

	key := `["a",1.50,true]`
	check.Equal(t, s.route("lines", string(check.Must(json.Marshal(key))), `[ "\u0061", 1.50, true ]`), s.route("lines", key, key))
	for table, rule := range map[string]string{
		"orders": "public.orders is placed by its shard_by column, buyer", "users": "by its key (id)", "rates": "in every partition",
		"events": "all in partition 0", "a.b.c": "has no source here",
	} {
		check.Contains(t, s.exits(0, "route", table, "42"), rule)
	}
	check.Contains(t, s.exits(1, "route", "lines", "42"), "no JSON array", "(item, price, paid)")
	check.Contains(t, s.exits(1, "route", "lines", "[42]"), "it has 1 value")
	check.Contains(t, s.exits(1, "route", "lines", "[1,null,2]"), "each value must be")
	check.Contains(t, s.exits(1, "route", "users", "--null"), "never NULL")
	s.exits(2, "route", "users")
	s.exits(2, "route", "users", "1", "--partitions", "0")

	shard := s.route("users", "7")[0].Targets[0].Name
	check.Equal(t, s.route("no source", "7")[0].Targets[0].Name, shard)
	s.daemon.Kill()
	check.Equal(t, s.route("users", "7", "--partitions", "3")[0].Partition, shard[1:]+"/3")
}

func TestWhatAnOperatorSeesOfASource(t *testing.T) {
	s := newSharding(t, "CREATE TABLE a (id int PRIMARY KEY)", "tables: [{name: a, shard_by: all}], outbox: [mail]")
	status := s.exits(0, "status")
	check.Contains(t, status, "\nshop    live ", " 1 live\n")
	check.Equal(t, strings.Contains(status, "PRODUCER"), false)
	for command, want := range map[string]string{
		"source drop ": "shop", "source recopy ": "shop", "wait --source ": "shop", "source recopy shop ": "public.a", "route ": "public.a", "target pause s1": "s1", "wait --target s2": "s2",
	} {
		check.Equal(t, s.exits(0, strings.Split("__complete "+command, " ")...), want+"\tlive\n:4\n")
	}

	s.sql("postgres", "INSERT INTO a VALUES (-1)")
	s.sql("postgres", "SELECT pg_logical_emit_message(true, 'mail', '{}')")
	s.sql("postgres", "SELECT pg_logical_emit_message(true, 'mail', '\"' || repeat('x', 6 << 20) || '\"') FROM generate_series(1, 3)")
	s.settle()
	log := s.exits(0, "read")
	trace := func(part string) string {
		var entry struct{ Index uint64 }
		before, _, found := strings.Cut(log, part)
		check.Equal(t, found, true)
		check.OK(t, json.NewDecoder(strings.NewReader(log[strings.LastIndex(before, "\n")+1:])).Decode(&entry))
		return s.exits(0, "trace", fmt.Sprint(entry.Index))
	}
	check.Contains(t, trace(`"part":1,`), "part 1 of a large transaction, which goes on")
	check.Contains(t, trace(`"last_part":true`), "and the last")
	for _, name := range shardNames {
		s.exits(0, "target", "reseed", name, "--yes")
	}
	s.settle()
	check.Contains(t, trace(`{"id":-1}`), "s0 in snapshot: reseed by source shop")
	check.Contains(t, trace(`outbox.mail`), " skipped: reseed by source shop", "leaves out 1 mutation")

	s.sql("postgres", "ALTER TABLE a ALTER id TYPE text")
	s.settle()
	s.sql("postgres", "INSERT INTO a VALUES (repeat('x', 20000))") // a key that is too long for the log
	check.Eventually(t, time.Minute, "a problem", func() bool { return strings.Contains(s.exits(0, "status"), "table public.a diverged") })
	check.Contains(t, s.exits(0, "status", "--json"), `"critical":true,"target":"","source":"shop","table":"public.a"`, "logplayer source recopy shop public.a")
}

func TestPageWithAThousandTables(t *testing.T) {
	const markup = `"><img src=x onerror=alert(1)>`
	source := &pb.SourceStatus{Name: "shop", State: "copying", Lsn: "0/1A2B3C8", LagBytes: new(uint64(2048)), Slot: "logplayer_shop"}
	for i := range 1000 {
		source.Tables = append(source.Tables, &pb.TableStatus{Name: fmt.Sprint("public.t", i), State: "live", Key: []string{"id"}})
	}
	source.Tables[900] = &pb.TableStatus{Name: "public.big", State: "copying", CopiedRows: 1500, EstimatedRows: 6000}
	for _, table := range source.Tables[993:] {
		table.State, table.Error, table.ShardBy = "diverged", markup+". Then: logplayer source recopy shop "+table.Name, markup
	}
	status := &pb.StatusResponse{Log: &pb.LogStatus{Name: "main"}, Sources: []*pb.SourceStatus{source}, Producers: []*pb.ProducerStatus{{Name: "source:shop"}, {Name: "till"}}}
	server := httptest.NewServer(page.Handler(func(context.Context) *pb.StatusResponse { return status }, noFlags))
	t.Cleanup(server.Close)
	b := openBrowser(t, server.URL)
	b.sees("#sources", "shop", "0/1A2B3C8", "2.0 KiB", "7 diverged, 1 copying, 992 live")
	b.sees("#problems", "public.t993 diverged", markup, "and 2 more in the list of tables")
	b.sees("#problems code", "logplayer source recopy shop public.t993")
	b.sees("#tables", "1,500 of about 6,000 rows (25%)", "key (id)", "The first 50 of 1,000")
	b.sees("#tables tbody tr", "public.t993", markup)
	b.sees("#producers tbody tr", "till")
	check.Equal(t, b.eval(`document.querySelectorAll("main img").length`), any(0.0))
	b.eval(`document.querySelector("#table-filter").focus()`)
	b.call("Input.insertText", object{"text": "t777"})
	b.sees("#tables tbody tr", "public.t777")
}
