package compute

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// spark is the example's Spark job, unchanged. Its progress is read from its checkpoint.
type spark struct {
	*run
	dir, addr string
	job       *exec.Cmd
	running   sync.WaitGroup
	// failure is set if the job ends by itself.
	failure atomic.Pointer[error]
	// batches have been committed, and they end at the index counted.
	batches int
	counted uint64
}

func (r *run) withSpark(ctx context.Context, f func(*feed) error) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	events, err := r.startDaemon(ctx, dir, "events.yaml")
	if err != nil {
		return err
	}
	defer events.stop()
	s := &spark{run: r, dir: dir, addr: events.Addr}
	if err := s.start(ctx); err != nil {
		return err
	}
	defer s.kill()
	feed, err := r.newFeed(ctx, events, s)
	if err != nil {
		return err
	}
	return f(feed)
}

func (s *spark) start(ctx context.Context) error {
	job := s.python(ctx, s.dir, s.example("spark_job.py"), "--addr", s.addr, "--ads", s.adsFile, ".")
	var said bytes.Buffer // read only after the exit
	job.Stderr, job.SysProcAttr.Setpgid, job.WaitDelay = &said, true, time.Second
	if err := job.Start(); err != nil {
		return err
	}
	s.job = job
	s.running.Go(func() {
		if err := job.Wait(); job.ProcessState.Exited() {
			s.failure.Store(new(fmt.Errorf("the Spark job has ended: %w\n%s", err, &said)))
		}
	})
	return nil
}

// during measures nothing, since Spark starts and ends its Python workers as it likes.
func (*spark) during(f func() error) (usage.Usage, error) { return usage.Usage{}, f() }

// kill ends the driver's Python and its JVM, which is the executor too.
func (s *spark) kill() {
	_ = syscall.Kill(-s.job.Process.Pid, syscall.SIGKILL) // fails only if they have ended
	s.running.Wait()
}

// await takes a micro-batch to have ended when its file appears in commits.
func (s *spark) await(ctx context.Context, index uint64) error {
	for s.counted < index {
		if failure := s.failure.Load(); failure != nil {
			return *failure
		}
		batch := strconv.Itoa(s.batches)
		if _, err := os.Stat(filepath.Join(s.dir, "checkpoint/commits", batch)); err != nil {
			if err := retry.Sleep(ctx, 5*time.Millisecond, nil); err != nil {
				return err
			}
			continue
		}
		offsets, err := os.ReadFile(filepath.Join(s.dir, "checkpoint/offsets", batch))
		if err != nil {
			return err
		}
		var end struct{ Index uint64 }
		if err := json.Unmarshal(offsets[bytes.LastIndexByte(offsets, '\n')+1:], &end); err != nil {
			return fmt.Errorf("the offset of batch %s: %w", batch, err)
		}
		s.batches, s.counted = s.batches+1, end.Index
	}
	return nil
}

func (s *spark) views(ctx context.Context) (all views, err error) {
	const query = `SELECT json_group_object(campaign || '/' || start, count) FROM views`
	const program = `import sqlite3, sys; print(*sqlite3.connect("views.db").execute(sys.argv[1]).fetchone())`
	text, err := output(s.python(ctx, s.dir, "-c", program, query))
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	return all, err
}
