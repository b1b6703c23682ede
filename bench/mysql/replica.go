package mysql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

// A follower is a target server, and what feeds it. It has all that the source had when it was made, and is stopped.
type follower struct {
	name   string
	target *server
	daemon *daemon // nil for a replica
}

func (f *follower) remove() {
	if f.daemon != nil {
		f.daemon.Kill()
	}
	f.target.remove()
}

func (r *run) newFollower(ctx context.Context, name string, source *server, isReplica bool, flags ...string) (f *follower, err error) {
	f = &follower{name: name}
	f.target, err = r.newServer(ctx, false, flags...)
	if err != nil {
		return nil, err
	}
	if isReplica {
		err = f.replicate(ctx, source)
	} else {
		f.daemon, err = r.newDaemon(ctx, source, f.target)
	}
	if err != nil {
		f.remove()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

func (f *follower) replicate(ctx context.Context, source *server) error {
	host, port, _ := net.SplitHostPort(source.Addr)
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1"
	if mysqltest.IsMariaDB() {
		change = "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos"
	}
	if err := errors.Join(source.mark(ctx), f.target.Exec(ctx, fmt.Sprintf(change, host, port))); err != nil {
		return err
	}
	_, _, err := f.catchUp(ctx, source)
	return err
}

// catchUp runs from a start until the target shows the source's last marker, and then stops the follower.
func (f *follower) catchUp(ctx context.Context, source *server) (took time.Duration, u usage.Usage, err error) {
	began, processes := time.Now(), usage.Processes{Server: f.target.Pid()}
	if f.daemon != nil {
		err = f.daemon.Start(ctx)
	} else {
		err = f.target.Exec(ctx, "START REPLICA")
	}
	if err != nil {
		return 0, u, err
	}
	if f.daemon != nil {
		processes = usage.Processes{Server: f.daemon.Pid(), Receivers: []int{f.target.Pid()}}
	}
	u, err = processes.During(func() error { return f.target.awaitMark(ctx, source.marks) })
	took = time.Since(began)
	if f.daemon != nil {
		return took, u, errors.Join(err, f.daemon.Stop(ctx))
	}
	return took, u, errors.Join(err, f.target.Exec(ctx, "STOP REPLICA"))
}

// againstReplicas sets LogPlayer against the server's own replication, with one applier thread.
func (r *run) againstReplicas(ctx context.Context) error {
	source, err := r.newSource(ctx, true)
	if err != nil {
		return err
	}
	defer source.remove()
	var followers []*follower
	for _, kind := range []struct {
		name      string
		isReplica bool
		flag      string
	}{
		{"LogPlayer", false, "--innodb-flush-log-at-trx-commit=1"},
		{"replica", true, "--innodb-flush-log-at-trx-commit=1"},
		{"replica, not syncing", true, "--innodb-flush-log-at-trx-commit=0"},
		{"LogPlayer, with local_infile", false, "--local-infile=ON"},
	} {
		f, err := r.newFollower(ctx, kind.name, source, kind.isReplica, kind.flag)
		if err != nil {
			return err
		}
		defer f.remove()
		followers = append(followers, f)
		if kind.isReplica {
			continue
		}
		// A target gets no secondary indexes by itself, and should have as much to do as a replica.
		if err := f.target.Exec(ctx, "CREATE INDEX k_1 ON bench.sbtest1 (k); CREATE INDEX k_2 ON bench.sbtest2 (k)"); err != nil {
			return err
		}
	}
	err = r.race(ctx, "sysbench", source, followers, r.Transactions*sysbenchRows, func() error { return source.sysbench(ctx, r.Transactions, "run") })
	if err != nil {
		return err
	}
	return r.race(ctx, "bulk", source, followers, r.Bulk, func() error { return source.insertOrders(ctx, r.Bulk) })
}

// race writes a backlog for each round, which the followers then take in turn.
func (r *run) race(ctx context.Context, measure string, source *server, followers []*follower, rows int, write func() error) error {
	var series []*report.Series
	for _, f := range followers {
		series = append(series, r.New(measure, f.name, rowsPerSecond))
	}
	for round := range r.Rounds {
		if err := errors.Join(write(), source.mark(ctx)); err != nil {
			return err
		}
		for place := range followers {
			i := (round + place) % len(followers)
			if err := system.Quiet(r.Dir); err != nil {
				return err
			}
			took, u, err := followers[i].catchUp(ctx, source)
			if err == nil {
				err = followers[i].target.equals(ctx, source, true)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", followers[i].name, err)
			}
			series[i].Add(u, float64(rows)/took.Seconds())
		}
	}
	r.ratio("Rows a second, "+measure+" / a replica", series[0], series[1], report.AtLeast(1), report.AtLeast(2))
	r.ratio("Rows a second, "+measure+" / a replica that does not sync", series[0], series[2], report.Bound{}, report.AtLeast(1))
	r.ratio("Rows a second, "+measure+", with local_infile / a replica", series[3], series[1], report.Bound{}, report.AtLeast(2))
	return nil
}

// hugeTransaction takes one through to a target.
func (r *run) hugeTransaction(ctx context.Context) error {
	source, err := r.newSource(ctx, false)
	if err != nil {
		return err
	}
	defer source.remove()
	f, err := r.newFollower(ctx, "LogPlayer", source, false)
	if err != nil {
		return err
	}
	defer f.remove()
	if err := errors.Join(source.Exec(ctx, "BEGIN"), source.insertOrders(ctx, r.Huge), source.Exec(ctx, "COMMIT"), source.mark(ctx)); err != nil {
		return err
	}
	took, u, err := f.catchUp(ctx, source)
	if err != nil {
		return err
	}
	r.New("transaction", f.name, rowsPerSecond).Add(u, float64(r.Huge)/took.Seconds())
	r.Judge(report.Row{Name: fmt.Sprintf("The daemon's peak with %d rows in one transaction", r.Huge), Figure: u.ServerMiB, Unit: "MiB", Must: report.Under(256)})
	return f.target.equals(ctx, source, false)
}
