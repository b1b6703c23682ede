//go:build mysql

package mysql_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const patience = 90 * time.Second

// shared is for the tests that change nothing but a database of their own.
var shared = sync.OnceValue(func() *mysqltest.Server {
	s := check.Must(mysqltest.New(context.Background(), "--max-connections=1000"))
	started.Store(s)
	return s
})

var (
	started   atomic.Pointer[mysqltest.Server]
	databases atomic.Int64
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	defer func() {
		if s := started.Load(); s != nil {
			s.Remove()
		}
	}()
	return s.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

// A rig is a database, and a daemon that follows it as the source shop.
type rig struct {
	*testing.T
	*daemontest.Daemon
	server   *mysqltest.Server
	database string
	admin    pb.AdminClient
	read     uint64 // the last index that changes has returned
}

func newRig(t *testing.T, statements string) *rig {
	t.Parallel()
	return newRigOn(t, shared(), statements)
}

// newOwnRig has a server to itself.
func newOwnRig(t *testing.T, statements string, flags ...string) *rig {
	t.Parallel()
	return newRigOn(t, mysqltest.Start(t, flags...), statements)
}

func newRigOn(t *testing.T, server *mysqltest.Server, statements string) *rig {
	r := &rig{T: t, server: server, database: fmt.Sprint("db", databases.Add(1))}
	server.SQL(t, "CREATE DATABASE "+r.database)
	r.sql(statements)
	return r
}

func (r *rig) sql(statements string) string {
	r.Helper()
	return r.server.SQL(r, "USE "+r.database+"; "+statements)
}

func (r *rig) session() *driver.Conn {
	conn := check.Must(r.server.Connect(r.Context()))
	r.Cleanup(conn.Close)
	mysqltest.On(r, conn, "USE "+r.database)
	return conn
}

const toBolt = "targets: [{name: kv, url: 'bolt://kv'}]"

// config is given more keys of the source, and the rest.
func (r *rig) config(keys, rest string) string {
	return fmt.Sprintf("sources: [{name: shop, url: %q, %s}]\n%s", r.server.URL(r.database), keys, rest)
}

func (r *rig) start(text string) {
	r.Daemon = daemontest.Start(r.T, text)
	conn := check.Must(rpc.Dial(r.Config.Listen))
	r.Cleanup(func() { conn.Close() })
	r.admin = pb.NewAdminClient(conn)
}

// follow returns once the tables are copied.
func (r *rig) follow(keys, rest string) {
	r.Helper()
	r.start(r.config(keys, rest))
	r.changes()
}

func (r *rig) restart() {
	r.Restart(r.T)
	check.Eventually(r, patience, "the daemon", func() bool { _, err := r.admin.Status(r.Context(), &pb.StatusRequest{}); return err == nil })
}

func (r *rig) configure(text string) {
	r.Config.Sources = check.Must(config.Parse(strings.NewReader(text), r.Config.Data, all.Connectors)).Sources
}

func (r *rig) reload(text string) {
	r.Helper()
	r.configure(text)
	check.Must(r.admin.Reload(r.Context(), &pb.ReloadRequest{}))
}

func (r *rig) wait() error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	_, err := r.admin.Wait(ctx, &pb.WaitRequest{Sources: []string{"shop"}})
	if ctx.Err() != nil {
		r.Fatal(r.status().GetSources())
	}
	return err
}

func (r *rig) status() *pb.StatusResponse {
	return check.Must(r.admin.Status(r.Context(), &pb.StatusRequest{}))
}

func (r *rig) awaitSource(what string, wanted func(*pb.SourceStatus) bool) (s *pb.SourceStatus) {
	r.Helper()
	defer func() {
		if r.Failed() {
			r.Log(s)
		}
	}()
	check.Eventually(r, patience, what, func() bool { s = r.status().GetSources()[0]; return wanted(s) })
	return s
}

func (r *rig) awaitHalt(cause string) {
	r.Helper()
	r.awaitSource("a halt for: "+cause, func(s *pb.SourceStatus) bool {
		return s.GetState() == "halted" && strings.Contains(s.GetError(), cause)
	})
}

func (r *rig) startOver() {
	r.Helper()
	check.Must(r.admin.Act(r.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RECOPY, Name: "shop", Confirmed: true}))
}

// each calls f for each mutation since the last call.
func (r *rig) each(f func(span.Entry, span.Mutation)) {
	c := check.Must(client.New(r.Config.Listen, client.Options{}))
	defer c.Close()
	for e, err := range c.Read(r.Context(), client.ReadOptions{From: r.read + 1, Extended: true}) {
		check.OK(r, err)
		r.read = e.Index()
		for m := range e.Mutations() {
			f(e, m)
		}
	}
}

// changes returns a line for each entry since the last call. All of a table's copy is one word.
func (r *rig) changes() (lines []string) {
	r.Helper()
	check.OK(r, r.wait())
	var last uint64
	r.each(func(e span.Entry, m span.Mutation) {
		table := strings.TrimPrefix(m.Table(), r.database+".")
		text := strings.Join(strings.Fields(fmt.Sprintf("%v %s %.300s", m.Op(), table, m.Value())), " ")
		switch {
		case m.Copied() && m.Op() != span.OpTruncate:
			return
		case m.Copied():
			text = "copy " + table
		case m.Op() == span.OpAlter:
			text = "alter " + table
		}
		if e.Index() == last {
			lines[len(lines)-1] += "; " + text
		} else {
			lines, last = append(lines, text), e.Index()
		}
	})
	return lines
}

// copies returns the tables that have been copied since the last call.
func (r *rig) copies() (tables []string) {
	r.Helper()
	for _, line := range r.changes() {
		if table, isCopy := strings.CutPrefix(line, "copy "); isCopy {
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// stored returns the rows that the reference shard has, by table.
func (r *rig) stored(target string) map[string][]string {
	tables := map[string][]string{}
	for stream := check.Must(r.admin.SnapshotTarget(r.Context(), &pb.SnapshotTargetRequest{Target: target})); ; {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return tables
		}
		check.OK(r, err)
		for _, record := range response.GetPart().GetRecords() {
			table := strings.TrimPrefix(record.GetTable(), r.database+".")
			tables[table] = append(tables[table], plainRow(record.GetValue()))
		}
	}
}

// plainRow writes a row of numbers and text as same does for the source's.
func plainRow(value []byte) string {
	var row map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(value)))
	decoder.UseNumber()
	check.Must(0, decoder.Decode(&row))
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		fields = append(fields, fmt.Sprint(name, "=", row[name]))
	}
	return strings.Join(fields, " ")
}

// same fails unless the reference shard has just the database's tables and rows.
func (r *rig) same() {
	r.Helper()
	check.OK(r, r.wait())
	stored := r.stored("kv")
	for table := range strings.FieldsSeq(r.sql("SHOW TABLES")) {
		var fields []string
		for _, name := range slices.Sorted(strings.FieldsSeq(r.sql("SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '" + table + "'"))) {
			fields = append(fields, fmt.Sprintf("CONCAT('%s=', COALESCE(CONVERT(`%[1]s` USING utf8mb4) COLLATE utf8mb4_bin, '<nil>'))", name))
		}
		want := strings.FieldsFunc(r.sql("SELECT CONCAT_WS(' ', "+strings.Join(fields, ", ")+") FROM "+table), func(c rune) bool { return c == '\n' })
		if extra, missing := without(stored[table], want), without(want, stored[table]); extra != nil || missing != nil {
			r.Fatalf("of %s, only the target has %.1000q, and only the source %.1000q", table, extra[:min(len(extra), 5)], missing[:min(len(missing), 5)])
		}
		delete(stored, table)
	}
	check.Equal(r, stored, map[string][]string{})
}

func without(rows, others []string) (left []string) {
	counts := map[string]int{}
	for _, row := range others {
		counts[row]++
	}
	for _, row := range rows {
		counts[row]--
		if counts[row] < 0 {
			left = append(left, row)
		}
	}
	return left
}

// numbers is a table of n rows, whose column n counts from 1.
func numbers(n int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT * FROM (SELECT 1 + a.d + 10*b.d + 100*c.d + 1000*e.d + 10000*f.d n FROM %s a, %[1]s b, %[1]s c, %[1]s e, %[1]s f) x WHERE n <= %d) numbers", digits, n)
}

// write runs the statements that next returns, until the function that it returns is called. Those may fail.
func (r *rig) write(next func() string) (stop func()) {
	conn := r.session()
	var isStopped atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for !isStopped.Load() {
			if err := conn.Exec(context.Background(), next()); err != nil && driver.Code(err) == 0 {
				r.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	stop = func() { isStopped.Store(true); writer.Wait() }
	r.Cleanup(stop)
	return stop
}
