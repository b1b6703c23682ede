package delivery

import (
	"context"
	"errors"
	"os"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// A stored log is one that a killed daemon has left behind.
type stored struct {
	dir          string
	transactions uint64
}

// store fills a new log through a daemon that has no targets. The caller deletes it.
func (r *run) store(ctx context.Context, lanes int, fill func(dir string, l *load.Load) error) (log stored, err error) {
	log.dir, err = os.MkdirTemp(r.Dir, "log-")
	if err != nil {
		return log, err
	}
	daemon, err := r.LogPlayer.Daemon(log.dir, nil)
	if err != nil {
		return log, err
	}
	if err := daemon.Start(ctx); err != nil {
		return log, err
	}
	defer daemon.Kill()
	producer, err := logplayer.NewProducer(ctx, daemon.Addr)
	if err != nil {
		return log, err
	}
	l := load.New(producer, nil, 0, lanes, kilobyte)
	err = errors.Join(fill(log.dir, l), producer.Close(), system.Quiet(r.Dir))
	log.transactions = l.Sent
	return log, err
}

func (log stored) delete() error { return os.RemoveAll(log.dir) }
