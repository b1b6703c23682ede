package doctor

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	goodToken  = "4f1d0c9be27a86535a0de1b7c3f98264"
	otherToken = "9a7e31c05bd2486f17e0c4a3b8d5f629"
)

// parse reads a config whose paths start at dir, and which listens on no port in particular.
func parse(dir, yaml string, args ...any) config.Config {
	c := check.Must(config.Parse(strings.NewReader(fmt.Sprintf(yaml, args...)), dir, all.Connectors))
	if c.Listen == config.DefaultListen {
		c.Listen = "127.0.0.1:0"
	}
	return c
}

// expect fails unless each pattern matches a finding, as "level subject: text → remedy", and each
// fault is matched by a pattern.
func expect(t *testing.T, found []exam.Finding, patterns ...string) {
	t.Helper()
	var all strings.Builder
	for _, f := range found {
		line := fmt.Sprintf("%s %s: %s → %s", f.Level, f.Subject, f.Text, f.Remedy)
		fmt.Fprintln(&all, line)
		expected := f.Level != exam.Fault || len(patterns) > 0 && regexp.MustCompile("^("+strings.Join(patterns, "|")+")").MatchString(line)
		if !expected || (f.Level == exam.OK) != (f.Remedy == "") || strings.Contains(line, goodToken) {
			t.Errorf("unexpected: %s", line)
		}
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(all.String()) {
			t.Errorf("no finding matches %q in:\n%s", pattern, &all)
		}
	}
}

func examine(t *testing.T, c config.Config, patterns ...string) {
	t.Helper()
	expect(t, Examine(t.Context(), c), patterns...)
}

// only returns the findings of one check.
func only(run func(exam.Report)) (found []exam.Finding) {
	run(exam.Report{Subject: "it", Found: &found})
	return found
}

// listen returns a port that takes connections, and says nothing unless it is served.
func listen(t *testing.T) net.Listener {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func freeAddr(t *testing.T) string {
	listener := listen(t)
	defer listener.Close()
	return listener.Addr().String()
}

func serveShard(t *testing.T, opts shard.Options) (addr string) {
	listener := listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	t.Cleanup(func() { cancel(); wg.Wait() })
	wg.Go(func() { _ = shard.Serve(ctx, listener, new(memstore.Store), opts) })
	return listener.Addr().String()
}

// feed appends entries of 100 kB, and waits for the targets.
func feed(t *testing.T, d *daemontest.Daemon, entries int) {
	c := check.Must(client.New(d.Config.Listen, client.Options{}))
	defer c.Close()
	p := check.Must(c.Producer(t.Context(), client.ProducerOptions{}))
	for range entries {
		check.Must(p.Append(t.Context(), span.Put("t", []byte("k"), make([]byte, 100_000))))
		check.OK(t, c.Wait(t.Context(), check.Must(p.Flush(t.Context()))))
	}
	check.OK(t, p.Close(t.Context()))
}

func write(path, text string, mode os.FileMode) {
	check.Must(0, os.WriteFile(path, []byte(text), mode))
	check.Must(0, os.Chmod(path, mode))
}
