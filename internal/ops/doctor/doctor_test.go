package doctor

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	"github.com/logplayer/logplayer/shard"
)

const year = 365 * 24 * time.Hour

func TestPorts(t *testing.T) {
	dir, shard, free := t.TempDir(), serveShard(t, shard.Options{Tokens: []string{goodToken}}), freeAddr(t)
	examine(t, parse(dir, "http: 127.0.0.1:0"), "ok listen: .* is free", "ok http: .* is free", "warning partitions: there is no target")
	examine(t, parse(dir, "{listen: %q, http: %q}", shard, listen(t).Addr()), "fault listen: .* is in use.* ss -ltnp", "fault http: .* is in use")
	examine(t, parse(dir, "{listen: %q, http: %[1]q}", free), "fault http: .* is the port of `listen` too")

	d := daemontest.Start(t, "http: "+free)
	examine(t, d.Config, "ok listen: .* held by a LogPlayer daemon", "ok http: .* held by a LogPlayer daemon", `ok log: "main" has no entries`)
	examine(t, parse(dir, "listen: %q", d.Config.Listen), "warning listen: .* a LogPlayer daemon, which does not run on")
	examine(t, parse(dir, "data: %q", d.Config.Data), "fault log: .* is in use by a process that does not serve it")
}

// This asks only for the verdict, so nothing listens beyond loopback.
func TestExposure(t *testing.T) {
	for yaml, want := range map[string]string{
		"{}":                     "fault it: 0.0.0.0:1 is refused",
		"tls: {cert: c, key: k}": "fault it: 0.0.0.0:1 is refused",
		"insecure: true":         "warning it: .* without both TLS and tokens",
		"{insecure: true, tls: {cert: c, key: k, client_ca: a}}": "ok it: .* with TLS and",
	} {
		e := checker{Config: parse("", "%s", yaml)}
		expect(t, only(func(s exam.Report) { e.checkExposure(s, "0.0.0.0:1") }), want)
	}
	e := checker{seen: map[any]bool{}}
	expect(t, only(func(s exam.Report) { e.checkCredentials(s, "far.invalid:1", secure.Credentials{}) }), "warning it: .* unencrypted")
	check.Equal(t, only(func(s exam.Report) { e.checkCredentials(s, "[::1]:1", secure.Credentials{}) }), nil)
}

func TestAGuardedDaemonIsKnown(t *testing.T) {
	dir := t.TempDir()
	securetest.NewAuthority(dir+"/ca").Issue(dir+"/own", "own", year)
	securetest.NewAuthority(dir + "/other")
	t.Setenv("TOKEN", goodToken)
	for authority, log := range map[string]string{"ca": `ok log: "main" has no entries`, "other": "fault daemon: it runs, and shows its status to none .* status --check"} {
		d := daemontest.Start(t, fmt.Sprintf("{http: %q, tls: {cert: %s/own.crt, key: %[2]s/own.key, client_ca: %[2]s/%s.crt}, tokens: [{name: a, env: TOKEN, rights: [admin]}]}",
			freeAddr(t), dir, authority))
		examine(t, d.Config, "ok listen: .* held by a LogPlayer daemon", "ok http: .* held by a LogPlayer daemon", log)
	}
	d := daemontest.Start(t, "{}")
	d.Config.TLS = secure.TLS{On: true, Cert: dir + "/own.crt", Key: dir + "/own.key"}
	examine(t, d.Config, "ok listen: .* held by a LogPlayer daemon")
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	write(dir+"/file", "", 0o600)
	check.OK(t, os.Symlink("nothing", dir+"/link"))
	check.OK(t, os.Mkdir(dir+"/open", 0o700))
	examine(t, parse(dir, "data: a/b"), "ok data: .* can be made in", ".* data: a sync takes", "ok log: there is none yet")
	examine(t, parse(dir, "data: file/a"), "fault data: .*file is a file, not a folder")
	examine(t, parse(dir, "data: link"), "fault data: .*link is a link to nothing")
	examine(t, parse(dir, "{data: open, log: {max_bytes: 1MiB}}"), "ok data: .* is closed to other users", "ok data: .* may grow by 1.0 MiB")
	check.OK(t, os.Chmod(dir+"/open", 0o755))
	examine(t, parse(dir, "{data: open, log: {max_bytes: 1EiB}}"), "warning data: .*mode 755.* chmod 700", "warning data: .* may grow by 1.0 EiB.* log.max_bytes")
}

func TestVolumes(t *testing.T) {
	for want, v := range map[string]volume{
		"ok it: 1.0 GiB is free, and the log may grow by 1.0 GiB": {free: 1 << 30, used: 9 << 30},
		"ok it: 0 B is free, and the log may grow by 0 B":         {used: 11 << 30},
		"warning it: .* may grow by 2.0 GiB.* under 9.0 GiB":      {free: 1 << 30, used: 8 << 30},
		"fault it: 1.0 MiB is free":                               {free: 1 << 20},
		"warning it: it is on tmpfs":                              {free: 1 << 40, kind: unix.TMPFS_MAGIC},
		"warning it: it is on NFS":                                {free: 1 << 40, kind: unix.NFS_SUPER_MAGIC},
		"warning it: a sync takes 50ms":                           {free: 1 << 40, sync: 50 * time.Millisecond},
	} {
		expect(t, only(func(s exam.Report) { v.report(s, 10<<30) }), want)
	}
}

func TestTokens(t *testing.T) {
	dir := t.TempDir()
	write(dir+"/good", goodToken, 0o640)
	write(dir+"/open", otherToken, 0o644)
	write(dir+"/weak", "passwordpassword", 0o600)
	write(dir+"/short", "secret", 0o600)
	t.Setenv("SAME", goodToken)
	t.Setenv("UNSET", "")
	for other, want := range map[string]string{
		"file: open":    "warning token b: .*mode 644.* chmod o-rwx",
		"file: weak":    "warning token b: .* easy to guess",
		"file: short":   "fault token b: .* has 6 → To make one",
		"file: missing": "fault token b: .*no such file.* openssl rand",
		"env: UNSET":    "fault token b: the variable UNSET is not set",
		"env: SAME":     "fault tokens: tokens a and b are the same → Give each",
	} {
		examine(t, parse(dir, "tokens: [{name: a, file: good, rights: [read]}, {name: b, %s, rights: [read]}]", other),
			want, "ok token a", "warning tokens: none has the right admin")
	}
}

func TestReachingShardsAndARemoteLog(t *testing.T) {
	dir := t.TempDir()
	securetest.NewAuthority(dir+"/ca").Issue(dir+"/own", "own", year)
	securetest.NewAuthority(dir + "/other")
	write(dir+"/player", goodToken, 0o600)
	write(dir+"/reader", otherToken, 0o600)
	guarded := serveShard(t, shard.Options{
		TLS:    &tls.Config{Certificates: []tls.Certificate{check.Must(tls.LoadX509KeyPair(dir+"/own.crt", dir+"/own.key"))}},
		Tokens: []string{goodToken}, ReadTokens: []string{otherToken},
	})
	for credentials, want := range map[string]string{
		"tls: {ca: ca.crt}, token: {file: player}":    "ok target a: it has nothing of log",
		"tls: {ca: ca.crt}, token: {file: reader}":    "fault target a: .* refuses the call.* Set `token`",
		"tls: {ca: ca.crt}":                           "fault target a: .* refuses the call",
		"tls: {ca: other.crt}, token: {file: player}": "fault target a: .* unknown authority",
		"tls: {ca: ca.crt, server_name: else}":        "fault target a: .* not else",
		"tls: {ca: none.crt}":                         "fault target a: .*(no such file|was not tried)",
		"token: {file: player}":                       "fault target a: cannot reach the shard",
	} {
		examine(t, parse(dir, "targets: [{name: a, url: grpc://%s, %s}]", guarded, credentials), want)
	}

	log := daemontest.Start(t, fmt.Sprintf("tokens: [{name: r, file: %s/reader, rights: [read]}, {name: w, file: %[1]s/player, rights: [append]}]", dir)).Config.Listen
	examine(t, parse(dir, "{data: player, log: {url: grpc://%s, token: {file: reader}}}", log), `ok log: "main"`, "warning data: .* pausing or moving")
	examine(t, parse(dir, "log: {url: grpc://%s, token: {file: player}}", log), "fault log: .* refuses the call")
	examine(t, parse(dir, "log: {url: grpc://%s, token: {file: reader}, name: else}", log), `fault log: it is named "main", not "else"`)
	examine(t, parse(dir, "log: {url: grpc://%s}", freeAddr(t)), "fault log: cannot reach the daemon.* refused")
	examine(t, parse(dir, "targets: [{name: a, url: grpc://%s}]", log), "fault target a: .* not a LogPlayer shard")
}

func TestSilentShardsAreAskedTogether(t *testing.T) {
	t.Parallel()
	yaml := "targets:"
	for i := range 20 {
		yaml += fmt.Sprintf("\n- {name: t%d, url: grpc://%s}", i, listen(t).Addr())
	}
	began := time.Now()
	examine(t, parse(t.TempDir(), "%s", yaml), `fault target t\d+: .* does not answer within 3s`, "fault target t19")
	if took := time.Since(began); took > 10*exam.Timeout {
		t.Errorf("it took %v", took)
	}
}

// state describes everything in a folder.
func state(dir string) (files []string) {
	check.Must(0, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil {
			info := check.Must(e.Info())
			files = append(files, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	}))
	return files
}

func TestPositions(t *testing.T) {
	t.Parallel()
	far := serveShard(t, shard.Options{})
	d := daemontest.Start(t, "log: {max_bytes: 1MiB}\ntargets: [{name: far, url: grpc://"+far+"}, {name: near, url: bolt://kv}]")
	dir, early := filepath.Dir(d.Config.Data), t.TempDir()
	feed(t, d, 1)
	d.Stop()
	check.OK(t, os.CopyFS(early, os.DirFS(dir)))
	d.Restart(t)
	feed(t, d, 14)
	examine(t, d.Config, "ok target far: it is at index 15, which is on the log", "ok target near: its store is open")
	examine(t, parse(t.TempDir(), "targets: [{name: a, url: bolt://%s/kv}]", dir), "fault target a: .* in use by another process")
	examine(t, parse(dir, "targets: [{name: a, url: grpc://%s}]", far), "fault log: .* is in use", "warning target a: .* not compared")
	examine(t, parse(dir, "targets: [{name: a, url: grpc://%s, tables: [t]}]", far), "fault log: .* is in use", "fault target a: .* other tables")
	d.Stop()

	// Opening the log would cut this off.
	segments := check.Must(filepath.Glob(dir + "/data/log/*.wal"))
	last := segments[len(segments)-1]
	write(last, string(check.Must(os.ReadFile(last)))+"torn", 0o600)
	before := state(dir)
	examine(t, d.Config, `ok log: "main" has entries \d+ to 15`, "ok target far: it is at index 15", "ok target near: it is at index 15")
	check.Equal(t, state(dir), before)

	with := func(data, store, more string) config.Config {
		return parse(dir, "{data: %s/data, targets: [{name: a, url: bolt://%s/kv, %s}]}", data, store, more)
	}
	examine(t, with(dir, dir, "partition: 0/2"), "fault target a: it would halt: .* another partition")
	examine(t, with(early, dir, ""), "fault target a: .* past the log's end at 1 →")
	examine(t, with(dir, early, ""), "fault target a: .* at index 1, but the log now starts.* target seek a")
	examine(t, with(dir, t.TempDir(), ""), "fault target a: .* it is empty, but")
	examine(t, with(t.TempDir(), dir, ""), "fault target a: .* would make a new one → Set `data`")
	examine(t, parse(dir, "log: {name: else}"), `fault log: .* is named "main", not "else"`)
	check.OK(t, os.Truncate(dir+"/kv/shard.db", 20_000))
	check.OK(t, os.Truncate(last, 50))
	examine(t, with(dir, dir, ""), "fault log: the log is damaged.* log repair", "fault target a: .* cut short")
}

func TestARegistryThatIsDown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	e := new(checker)
	e.Kafka.Registry = registry.URL(server.URL)
	expect(t, only(func(s exam.Report) { e.checkRegistry(t.Context(), s) }), "fault it: .*503")
}
