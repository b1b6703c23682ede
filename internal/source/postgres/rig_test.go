//go:build postgres

package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

// A rig is a daemon whose source "shop" is a server's database postgres, and whose target "copy" is
// that server's database copy.
type rig struct {
	*testing.T
	*daemontest.Daemon
	server *pgserver.Server
	admin  pb.AdminClient
	read   uint64 // the last index that changes has returned
}

func newRig(t *testing.T, schema string, settings ...string) *rig {
	t.Parallel()
	r := &rig{T: t, server: pgtest.Start(t, append(settings, "fsync = off")...)}
	r.sql("CREATE DATABASE copy")
	r.sql(schema)
	return r
}

// config completes the keys of the source with its name and URL, and adds the target.
func (r *rig) config(source string, more ...string) string {
	return fmt.Sprintf("%s\nsources: [{name: shop, url: %q, %s}]\ntargets:\n  - {name: copy, url: %q, tables: ['public.*', 'Odd*']}\n",
		strings.Join(more, "\n"), r.server.URL("postgres"), source, r.server.URL("copy"))
}

func (r *rig) start(config string) {
	r.Daemon = daemontest.Start(r.T, config)
	conn := check.Must(rpc.Dial(r.Config.Listen))
	r.Cleanup(func() { conn.Close() })
	r.admin = pb.NewAdminClient(conn)
}

// follow starts the daemon, and returns once the tables are copied.
func (r *rig) follow(source string, more ...string) {
	r.Helper()
	r.start(r.config(source, more...))
	r.changes()
}

func (r *rig) restart() {
	r.Restart(r.T)
	check.Eventually(r, patience, "the daemon", func() bool { _, err := r.admin.Status(r.Context(), &pb.StatusRequest{}); return err == nil })
}

func (r *rig) reload(text string) {
	r.Helper()
	next := check.Must(config.Parse(strings.NewReader(text), r.Config.Data, all.Connectors))
	r.Config.Sources, r.Config.Targets = next.Sources, next.Targets
	check.Must(r.admin.Reload(r.Context(), &pb.ReloadRequest{}))
}

func (r *rig) sql(statements string) string {
	r.Helper()
	return pgtest.SQL(r, r.server.URL("postgres"), statements)
}

func (r *rig) copySQL(statements string) string {
	r.Helper()
	return pgtest.SQL(r, r.server.URL("copy"), statements)
}

func (r *rig) session() *pgconn.PgConn { return r.sessionIn("postgres") }

func (r *rig) sessionIn(database string) *pgconn.PgConn {
	conn := check.Must(pgconn.Connect(r.Context(), r.server.URL(database)))
	r.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (r *rig) wait(sourceOnly bool) error {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	_, err := r.admin.Wait(ctx, &pb.WaitRequest{Sources: []string{"shop"}, SourcesOnly: sourceOnly})
	return err
}

// delivered waits for the target, although a table of the source is broken.
func (r *rig) delivered() {
	r.Helper()
	check.Error(r, r.wait(true), "of source shop is")
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	check.Must(r.admin.Wait(ctx, &pb.WaitRequest{}))
}

func (r *rig) entries(f func(span.Entry)) {
	r.Helper()
	check.OK(r, r.wait(true))
	c := check.Must(client.New(r.Config.Listen, client.Options{}))
	defer c.Close()
	for e, err := range c.Read(r.Context(), client.ReadOptions{}) {
		check.OK(r, err)
		if e.Index() > r.read {
			r.read = e.Index()
			f(e)
		}
	}
}

// changes returns the entries with mutations since the last call, each on one line, as a plain reader gets them.
func (r *rig) changes() (lines []string) {
	r.Helper()
	r.entries(func(e span.Entry) {
		var mutations []string
		for m := range e.Mutations() {
			mutations = append(mutations, strings.Join(strings.Fields(fmt.Sprintf("%v %s %s %.300s", m.Op(), m.Table(), m.Key(), m.Value())), " "))
		}
		if mutations != nil {
			lines = append(lines, strings.Join(mutations, "; "))
		}
	})
	return lines
}

// same compares tables of the source and the target in SQL.
func (r *rig) same(tables ...string) {
	r.Helper()
	check.OK(r, r.wait(false))
	r.sameNow(tables...)
}

func (r *rig) sameNow(tables ...string) {
	r.Helper()
	for _, table := range tables {
		query := fmt.Sprintf("SELECT count(*), md5(string_agg(r::text, E'\\n' ORDER BY r::text)), min(left(r::text, 200)) FROM %s r", table)
		check.Equal(r, r.copySQL(query), r.sql(query))
	}
}

func (r *rig) status() *pb.StatusResponse {
	return check.Must(r.admin.Status(r.Context(), &pb.StatusRequest{}))
}

func (r *rig) source() *pb.SourceStatus { return r.status().GetSources()[0] }

// table waits until a table is in a state, and returns its error.
func (r *rig) table(name, state string) (problem string) {
	r.Helper()
	check.Eventually(r, patience, fmt.Sprint(name, " to be ", state), func() bool {
		for _, t := range r.source().GetTables() {
			if t.GetName() == name && t.GetState() == state {
				problem = t.GetError()
				return true
			}
		}
		return false
	})
	return problem
}

// halted waits until the first target has halted, and returns its error.
func (r *rig) halted() string {
	r.Helper()
	check.Eventually(r, patience, "the target to halt", func() bool { return r.status().GetTargets()[0].GetState() == "halted" })
	return r.status().GetTargets()[0].GetError()
}

func (r *rig) act(action pb.Action, name string, tables ...string) {
	r.Helper()
	response, err := r.admin.Act(r.Context(), &pb.ActRequest{Action: action, Name: name, Tables: tables, Confirmed: true})
	check.OK(r, err)
	check.Equal(r, response.GetDone(), true)
}

// write runs statements over and over, until the function that it returns is called.
func (r *rig) write(statements string) (stop func()) {
	conn, stopped, done := r.session(), make(chan struct{}), make(chan error)
	go func() {
		for {
			select {
			case <-stopped:
				done <- nil
				return
			case <-time.After(time.Millisecond):
			}
			if _, err := conn.Exec(context.Background(), statements).ReadAll(); err != nil {
				<-stopped
				done <- err
				return
			}
		}
	}()
	return func() { close(stopped); check.OK(r, <-done) }
}
