//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

const (
	present  = "../../bin/logplayer"
	python   = "../../.tools/venv/bin/python"
	patience = 2 * time.Minute
)

var (
	// releaseDir has the released binary, and the released Python package in python/.
	releaseDir = os.Getenv("LOGPLAYER_RELEASED")
	released   = filepath.Join(releaseDir, "logplayer")

	// The source's tables. A key-value store cannot follow visits, which has no key.
	keyedTables  = []string{"items", "readings", "orders", "prices", "countries"}
	sourceTables = append(slices.Clip(keyedTables), "visits")
)

func TestMain(m *testing.M) {
	if releaseDir == "" {
		log.Fatal("LOGPLAYER_RELEASED is not set. Run: make test-upgrade")
	}
	m.Run()
}

// A site is a source, a log and a target of each kind. Producers' tables have targets of their
// own, because a reseed from the source does not bring them back.
type site struct {
	t        *testing.T
	lakes    string // a folder with a Delta table for each table
	postgres *pgserver.Server
	onKafka  bool
	// standby is nil for the embedded log.
	daemon, standby *server
	kv, tally       *server

	writes *writes
	steps  int            // how many of the source's transactions have committed
	events map[string]int // how many each origin has appended
}

type server struct {
	*proc.Server
	args []string
}

// startReleased returns once the released version has copied the source, and registered the table events.
func startReleased(t *testing.T, logSection string) *site {
	s := &site{t: t, lakes: t.TempDir(), postgres: pgtest.Start(t, "fsync = off", "timezone = 'Asia/Tokyo'"), events: map[string]int{}}
	s.onKafka = strings.Contains(logSection, "kafka://")
	for _, database := range []string{"shop", "copy", "records"} {
		s.sql("postgres", "CREATE DATABASE "+database)
	}
	s.sql("shop", string(check.Must(os.ReadFile("testdata/shop.sql"))))
	s.kv = s.start(released, "", "shard", "--data", t.TempDir())
	s.tally = s.start(released, "", "shard", "--data", t.TempDir())
	s.daemon = s.start(released, "", "serve", "--config", s.writeConfig(logSection))
	s.awaitRole(s.daemon, "writer")
	s.run(released, s.daemon, "table", "create", "events", "--columns", "origin:string not null,n:long not null")
	s.run(released, s.daemon, "wait", "--source", "shop", "--timeout", patience.String())
	if s.onKafka {
		s.standby = s.start(released, "", "serve", "--config", s.writeConfig(logSection))
	}
	return s
}

// writeConfig writes a config into a new folder, which also takes the daemon's data and its bolt:// target.
func (s *site) writeConfig(logSection string) string {
	var config strings.Builder
	fmt.Fprintf(&config, "log: %s\nsources: [{name: shop, url: %q, tables: [%s]}]\ntargets:\n", logSection, s.postgres.URL("shop"), strings.Join(sourceTables, ", "))
	target := func(name, url, tables string) {
		fmt.Fprintf(&config, "  - {name: %s, url: %q, tables: [%s]}\n", name, url, tables)
	}
	keyed := "public." + strings.Join(keyedTables, ", public.")
	target("copy", s.postgres.URL("copy"), "'public.*'")
	target("kv", "grpc://"+s.kv.Addr, keyed)
	target("local", "bolt://local", keyed)
	for _, table := range sourceTables {
		target("lake-"+table, "delta://"+filepath.Join(s.lakes, table), "public."+table)
	}
	target("records", s.postgres.URL("records"), "events, counters")
	target("tally", "grpc://"+s.tally.Addr, "events, counters")
	target("local-tally", "bolt://local-tally", "events, counters")
	target("lake-events", "delta://"+filepath.Join(s.lakes, "events"), "events")
	path := filepath.Join(s.t.TempDir(), "logplayer.yaml")
	check.OK(s.t, os.WriteFile(path, []byte(config.String()), 0o600))
	return path
}

// start runs a server at an address, or on a free port if that is empty.
func (s *site) start(binary, addr string, args ...string) *server {
	s.t.Helper()
	started := &server{proc.New(append([]string{binary}, args...)...), args}
	if addr != "" {
		started.Addr = addr
	}
	check.OK(s.t, started.Start(s.t.Context()))
	s.t.Cleanup(func() {
		started.Kill()
		if s.t.Failed() {
			s.t.Logf("%s %s at %s said:\n%s", binary, args[0], started.Addr, started.Output())
		}
	})
	return started
}

func (s *site) stop(running *server) {
	s.t.Helper()
	check.OK(s.t, running.Stop(s.t.Context()))
}

// restart runs another binary with a server's arguments, files and address.
func (s *site) restart(old *server, binary string) *server {
	s.t.Helper()
	if old.Running() {
		s.stop(old)
	}
	return s.start(binary, old.Addr, old.args...)
}

func (s *site) sql(database, statements string) string {
	s.t.Helper()
	return pgtest.SQL(s.t, s.postgres.URL(database), statements)
}

// output returns the standard output of a command that must succeed.
func (s *site) output(cmd *exec.Cmd) []byte {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v: %.2000s%s", cmd, err, stdout, &stderr)
	}
	return stdout
}

// run gives a daemon a command with the released or the present binary.
func (s *site) run(binary string, daemon *server, args ...string) []byte {
	s.t.Helper()
	return s.output(exec.Command(binary, append(args, "--addr", daemon.Addr)...))
}

// states returns the log's role, and the state and any error of each target, source and table.
func (s *site) states(binary string, daemon *server) map[string]string {
	s.t.Helper()
	type part struct {
		Name, State, Error string
		Tables             []part
	}
	var status struct {
		Log              struct{ Role, Error string }
		Targets, Sources []part
	}
	check.OK(s.t, json.Unmarshal(s.run(binary, daemon, "status", "--json"), &status))
	states := map[string]string{"log": strings.TrimSpace(status.Log.Role + " " + status.Log.Error)}
	add := func(kind string, parts []part) {
		for _, p := range parts {
			states[kind+" "+p.Name] = strings.TrimSpace(p.State + " " + p.Error)
		}
	}
	add("target", status.Targets)
	add("source", status.Sources)
	for _, source := range status.Sources {
		add("table", source.Tables)
	}
	return states
}

// awaitRole also reads the daemon's messages, since status calls one a standby before it has joined the group.
func (s *site) awaitRole(daemon *server, role string) {
	s.t.Helper()
	said := map[string]string{"writer": "became the log's writer", "standby": "standing by"}[role]
	check.Eventually(s.t, patience, "the role "+role, func() bool {
		return (!s.onKafka || strings.Contains(daemon.Output(), said)) && s.states(released, daemon)["log"] == role
	})
}

// awaitDelivery returns once the source has committed more, and every target has that.
func (s *site) awaitDelivery(binary string, daemon *server) {
	s.t.Helper()
	s.writes.awaitCommits()
	s.run(binary, daemon, "wait", "--source", "shop", "--timeout", patience.String())
}
