// Package demo is `logplayer demo`: the whole product in one run, with real processes.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/tool/timing"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	shards = 3
	// timeLimit is far beyond what a run takes, and keeps a broken one from hanging.
	timeLimit = time.Minute
)

type demo struct {
	out     io.Writer
	began   time.Time
	cluster *proc.Cluster
	client  *client.Client
	admin   pb.AdminClient
	bank    bank
}

// Run runs the demo with processes of the given binary, and describes each step on out. It leaves nothing behind.
func Run(ctx context.Context, binary string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the demo did not finish in %v", timeLimit))
	defer cancel()
	folder, err := os.MkdirTemp("", "logplayer-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()

	d := &demo{out: out, began: time.Now()}
	d.say("Starting a daemon and %d shards in %s", shards, folder)
	d.cluster, err = proc.StartCluster(ctx, binary, folder, proc.ReferenceShards(binary, folder, shards), "")
	if err != nil {
		return err
	}
	defer d.cluster.Kill()
	conn, err := rpc.Dial(d.cluster.Daemon.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	d.admin = pb.NewAdminClient(conn)
	d.client, err = client.New(d.cluster.Daemon.Addr, client.Options{})
	if err != nil {
		return err
	}
	defer d.client.Close()
	d.bank.producer, err = d.client.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return err
	}
	return cmp.Or(d.runScenario(ctx), d.bank.producer.Close(ctx))
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) runScenario(ctx context.Context) error {
	d.say("Opening %d accounts. Each transfer is one transaction that takes from one and adds to another.", accounts)
	if err := d.bank.open(ctx); err != nil {
		return err
	}
	durable, committed, err := d.measure(ctx)
	if err != nil {
		return err
	}
	if err := d.underLoad(ctx, d.breakThings); err != nil {
		return err
	}
	if _, err := d.awaitShards(ctx); err != nil {
		return err
	}
	d.say("\nTransfers have stopped.")
	d.show(d.status(ctx))

	var addrs []string
	for _, shard := range d.cluster.Shards {
		addrs = append(addrs, shard.Addr)
	}
	records, err := balances(ctx, addrs)
	if err != nil {
		return err
	}
	if err := audit(d.bank.ledger, records); err != nil {
		return err
	}
	d.say("\nAll %d balances match the ledger after %d transfers and two kills: none lost, none repeated.", len(records), d.bank.transfers)
	d.say("Latency of %d transfers, one at a time, before the kills:", len(durable))
	d.say("  durable in the log          %s", durable)
	d.say("  committed by all %d shards   %s", shards, committed)
	return nil
}

// awaitShards waits until the shards have all that was appended. It returns the time at which the log had it.
func (d *demo) awaitShards(ctx context.Context) (durable time.Time, err error) {
	index, err := d.bank.producer.Flush(ctx)
	if err != nil {
		return durable, err
	}
	return time.Now(), d.client.Wait(ctx, index)
}

func (d *demo) measure(ctx context.Context) (durable, committed timing.Times, err error) {
	if _, err := d.awaitShards(ctx); err != nil {
		return nil, nil, err
	}
	for start := time.Now(); len(durable) < 500 && time.Since(start) < 2*time.Second; {
		sent := time.Now()
		if err := d.bank.transfer(ctx); err != nil {
			return nil, nil, err
		}
		logged, err := d.awaitShards(ctx)
		if err != nil {
			return nil, nil, err
		}
		durable, committed = append(durable, logged.Sub(sent)), append(committed, time.Since(sent))
	}
	return durable, committed, nil
}

// underLoad runs a scenario while transfers go on.
func (d *demo) underLoad(ctx context.Context, scenario func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	load, stop := context.WithCancel(ctx)
	group.Go(func() error {
		defer stop()
		return scenario(ctx)
	})
	group.Go(func() error {
		for retry.Sleep(load, 5*time.Millisecond, nil) == nil {
			for range 100 {
				if err := d.bank.transfer(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return group.Wait()
}

func (d *demo) breakThings(ctx context.Context) error {
	d.say("\nTransfers are running.")
	if err := d.watch(ctx, 600*time.Millisecond, false); err != nil {
		return err
	}
	for _, victim := range []struct {
		name, meanwhile string
		server          *proc.Server
	}{
		{"shard kv-1", "The other shards go on.", d.cluster.Shards[1]},
		{"the daemon", "The producer keeps what is not acknowledged.", d.cluster.Daemon},
	} {
		victim.server.Kill()
		d.say("\nKilled %s with SIGKILL. %s", victim.name, victim.meanwhile)
		if err := d.watch(ctx, 1500*time.Millisecond, false); err != nil {
			return err
		}
		d.say("\nStarting %s again.", victim.name)
		if err := victim.server.Start(ctx); err != nil {
			return err
		}
		if err := d.watch(ctx, 600*time.Millisecond, true); err != nil {
			return err
		}
	}
	return nil
}

// watch shows the status when a state changes, and twice a second. It returns after the given
// time, and if told so, not before every shard is live.
func (d *demo) watch(ctx context.Context, atLeast time.Duration, untilLive bool) error {
	var shown time.Time
	var last []string
	for start := time.Now(); ; {
		status := d.status(ctx)
		var states []string
		for _, t := range status.GetTargets() {
			states = append(states, t.GetState())
		}
		if !slices.Equal(states, last) || time.Since(shown) > 500*time.Millisecond {
			d.show(status)
			shown, last = time.Now(), states
		}
		live := slices.Equal(states, slices.Repeat([]string{player.Live}, shards))
		if time.Since(start) > atLeast && (live || !untilLive) {
			return nil
		}
		if err := retry.Sleep(ctx, 2*time.Millisecond, nil); err != nil {
			return err
		}
	}
}

// status returns nil while the daemon is down.
func (d *demo) status(ctx context.Context) *pb.StatusResponse {
	status, _ := d.admin.Status(ctx, &pb.StatusRequest{})
	return status
}

func (d *demo) show(status *pb.StatusResponse) {
	line := "no answer from the daemon"
	if last := status.GetLog().GetLast(); status != nil {
		line = fmt.Sprintf("log %6d", last)
		for _, t := range status.GetTargets() {
			line += fmt.Sprintf(" | %s %-10s lag %-5d", t.GetName(), t.GetState(), last-t.GetIndex())
		}
	}
	d.say("  %4.1fs  %s", time.Since(d.began).Seconds(), strings.TrimSpace(line))
}
