//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// writePause paces the writes, so that a slow machine keeps up with them.
const writePause = 40 * time.Millisecond

// writes are transactions in the source, and one run of the released `append` that lasts as long.
type writes struct {
	*site
	commits atomic.Int64
	stop    func()
}

// eventLine is a transaction with an event and an add, either of which shows if it is applied twice.
func eventLine(origin string, n int) string {
	return fmt.Sprintf(`[{"table":"events","value":{"origin":%q,"n":%d}},{"table":"counters","key":%[1]q,"op":"add","value":1}]`+"\n", origin, n)
}

func (s *site) startWrites() {
	conn, err := pgconn.Connect(s.t.Context(), s.postgres.URL("shop"))
	check.OK(s.t, err)
	addrs := s.daemon.Addr
	if s.standby != nil && s.standby.Running() {
		addrs += "," + s.standby.Addr
	}
	var said bytes.Buffer
	appender := exec.Command(released, "append", "--addr", addrs)
	appender.Stdout, appender.Stderr, appender.SysProcAttr = &said, &said, proc.ChildAttributes()
	lines := check.Must(appender.StdinPipe())
	check.OK(s.t, appender.Start())

	w := &writes{site: s}
	ctx, cancel := context.WithCancel(s.t.Context())
	failure := make(chan error, 1)
	go func() {
		var err error
		for n := s.steps; err == nil && retry.Sleep(ctx, writePause, nil) == nil; n++ {
			_, err = conn.Exec(context.Background(), fmt.Sprintf("CALL step(%d)", n+1)).ReadAll()
			if err == nil {
				_, err = fmt.Fprint(lines, eventLine("stream", n))
			}
			w.commits.Add(1)
		}
		failure <- err
	}()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-failure; err != nil {
			s.t.Errorf("a write failed: %v", err)
		}
		conn.Close(context.Background())
		lines.Close()
		if err := appender.Wait(); err != nil {
			s.t.Errorf("the released append failed: %v: %s", err, &said)
		}
		s.steps += int(w.commits.Load())
		s.events["stream"] = s.steps
	})
	s.t.Cleanup(w.stop)
	s.writes = w
}

// awaitCommits returns once the source has committed some more transactions.
func (w *writes) awaitCommits() {
	w.t.Helper()
	goal := w.commits.Load() + 20
	check.Eventually(w.t, patience, "more commits in the source", func() bool { return w.commits.Load() >= goal })
}

// runReleasedClients has two named producers append more. Each is given its input from the start,
// and must learn from the log how much of it is in.
func (s *site) runReleasedClients() {
	s.events["file"] += 30
	var input strings.Builder
	for n := range s.events["file"] {
		input.WriteString(eventLine("file", n))
	}
	appender := exec.Command(released, "append", "--producer", "file", "--addr", s.daemon.Addr)
	appender.Stdin = strings.NewReader(input.String())
	s.output(appender)

	s.events["python"] += 30
	total, folder := strconv.Itoa(s.events["python"]), filepath.Join(releaseDir, "python")
	script := exec.Command(python, "testdata/produce.py", s.daemon.Addr, total, folder)
	script.Env = append(os.Environ(), "PYTHONPATH="+folder)
	check.Equal(s.t, strings.TrimSpace(string(s.output(script))), total)
}
