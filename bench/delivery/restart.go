package delivery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// restartsPerRound makes up for a restart being short, and so noisy.
const restartsPerRound = 5

// restart compares starts after SIGKILL on two logs, one ten times the size of the other.
func (r *run) restart(ctx context.Context) (err error) {
	small, err := r.store(ctx, shards, func(_ string, l *load.Load) error { return l.Fill(ctx, r.Backlog/10) })
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, small.delete()) }()
	large, err := r.store(ctx, shards, func(dir string, l *load.Load) error {
		if err := l.Fill(ctx, r.Backlog); err != nil {
			return err
		}
		return matchLastSegment(ctx, l, dir, small.dir)
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, large.delete()) }()

	logs := []stored{small, large}
	var times, memory [2]*report.Series
	for i, log := range logs {
		name := humanize.IBytes(log.transactions*shards*kilobyte) + " of log"
		times[i], memory[i] = r.New("restart", name, report.Milliseconds), r.New("restart", name+": peak memory", "MiB")
	}
	for range r.Rounds * restartsPerRound {
		for i := range logs {
			if err := r.restartOnce(ctx, &logs[i], times[i], memory[i]); err != nil {
				return err
			}
		}
	}
	r.ratio("Restart to first acknowledgement with 10× the log", times[1].Median, times[0].Median, report.AtMost(1.2), none)
	r.ratio("Memory after that restart with 10× the log", memory[1].Median, memory[0].Median, report.AtMost(1.2), none)
	return nil
}

func (r *run) restartOnce(ctx context.Context, log *stored, times, memory *report.Series) error {
	daemon, err := r.LogPlayer.Daemon(log.dir, nil)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := daemon.Start(ctx); err != nil {
		return err
	}
	defer daemon.Kill()
	producer, err := logplayer.NewProducer(ctx, daemon.Addr)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := load.New(producer, nil, 0, shards, kilobyte).Fill(ctx, 1); err != nil {
		return err
	}
	times.AddTimes(usage.Usage{}, time.Since(began))
	log.transactions++
	if producer.Index() != log.transactions {
		return fmt.Errorf("the first entry after a restart has index %d instead of %d", producer.Index(), log.transactions)
	}
	peak, err := usage.PeakMiB(daemon.Pid())
	memory.Add(usage.Usage{}, peak)
	return err
}

// matchLastSegment appends until the last segment is as long as that of another log. A start reads
// that segment, so the ratio would otherwise tell only where each log happened to end.
func matchLastSegment(ctx context.Context, l *load.Load, dir, other string) error {
	const step, tolerance, steps = 256 << 10, 1 << 20, 4096
	want, err := lastSegment(other)
	if err != nil {
		return err
	}
	for range steps {
		size, err := lastSegment(dir)
		if err != nil || size >= want-step && size <= want+tolerance {
			return err
		}
		if err := l.Fill(ctx, step); err != nil {
			return err
		}
	}
	return fmt.Errorf("cannot bring the log's last segment to %d bytes", want)
}

func lastSegment(dir string) (size int64, err error) {
	paths, err := filepath.Glob(logplayer.Segments(dir))
	if len(paths) == 0 {
		return 0, errors.Join(fmt.Errorf("no file matches %s", logplayer.Segments(dir)), err)
	}
	info, err := os.Stat(paths[len(paths)-1])
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
