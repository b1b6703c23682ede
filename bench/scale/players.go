package scale

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// A team is players with the same targets, and what befalls one of them.
type team struct {
	name  string
	size  int
	fault syscall.Signal

	latency *report.Series
	// afterSync is the longest from an acknowledgement to the commit, which no stall of the log's disk is in.
	afterSync time.Duration
	// Only a team with no fault has its CPU time taken.
	playersCPU, logCPU, shardsCPU *report.Series
}

// players times delivery from a remote log by one player, by two, and by two of which one fails.
func (r *run) players(ctx context.Context) error {
	one, two := &team{name: "one player", size: 1}, &team{name: "two players", size: 2}
	frozen := &team{name: "two players, one frozen", size: 2, fault: syscall.SIGSTOP}
	killed := &team{name: "two players, one killed", size: 2, fault: syscall.SIGKILL}
	teams := []*team{one, two, frozen, killed}
	for _, t := range teams {
		t.latency = r.New("players", t.name, report.Milliseconds)
	}
	for _, t := range []*team{one, two} {
		cpu := func(of string) *report.Series { return r.New("players CPU", t.name+": "+of, "% of a core") }
		t.playersCPU, t.logCPU, t.shardsCPU = cpu("players"), cpu("the log's daemon"), cpu("shards")
	}
	err := r.takeTurns(len(teams), func(round, i int) error {
		if err := r.withRig(ctx, func(g *rig) error { return r.play(ctx, g, teams[i], round) }); err != nil {
			return fmt.Errorf("%s: %w", teams[i].name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}

	longest := func(t *team) float64 { return slices.Max(t.latency.Samples) }
	for _, t := range teams {
		r.Judge(report.Row{Name: "Longest delivery, " + t.name, Figure: longest(t), Unit: report.Milliseconds})
		r.Judge(report.Row{Name: "Longest after the acknowledgement, " + t.name, Figure: t.afterSync.Seconds() * 1000, Unit: report.Milliseconds})
	}
	above := func(name string, t *team) {
		r.Judge(report.Row{Name: name + ", above undisturbed", Figure: longest(t) - longest(two), Unit: report.Milliseconds, Must: report.Under(50)})
	}
	above("Longest delivery with a player frozen", frozen)
	above("Longest delivery with a player killed", killed)
	r.ratio("Two players / one, median latency", two.latency.Median, one.latency.Median, none, none)
	r.ratio("Two players / one, CPU of the players", two.playersCPU.Median, one.playersCPU.Median, none, none)
	r.ratio("Two players / one, CPU of the log's daemon", two.logCPU.Median, one.logCPU.Median, none, none)
	r.ratio("Two players / one, CPU of the shards", two.shardsCPU.Median, one.shardsCPU.Median, none, none)
	return nil
}

func (r *run) play(ctx context.Context, g *rig, t *team, round int) error {
	if err := g.startWriter(ctx, embedded, nil); err != nil {
		return err
	}
	var players []*proc.Server
	var pids []int
	for range t.size {
		player, err := g.start(ctx, fmt.Sprintf("url: %q", "grpc://"+g.writer.Addr), g.shards)
		if err != nil {
			return err
		}
		players, pids = append(players, player), append(pids, player.Pid())
	}
	if err := g.load.Warm(ctx, r.Warm); err != nil {
		return err
	}
	if err := g.awaitLevel(ctx, players...); err != nil {
		return err
	}
	if err := system.Quiet(r.Dir); err != nil {
		return err
	}

	var meters []meter
	if t.fault == 0 {
		meters = []meter{{t.playersCPU, pids}, {t.logCPU, []int{g.writer.Pid()}}, {t.shardsCPU, g.Processes.Receivers}}
	}
	victim := round % t.size // in case the older player wins every race, or loses it
	err := metered(meters, func() (float64, error) {
		began, first := clock.Now(), g.producer.sent+1
		trips, err := g.load.Paced(ctx, r.Rate, r.disturb(players[victim], t.fault))
		if err != nil {
			return 0, err
		}
		latencies := load.Latencies(trips)
		t.latency.AddTimes(usage.Usage{}, latencies...)
		for i, trip := range trips {
			acknowledged, err := g.producer.awaitAck(ctx, first+uint64(i))
			if err != nil {
				return 0, err
			}
			t.afterSync = max(t.afterSync, trip.Due+latencies[i]-acknowledged)
		}
		return (clock.Now() - began).Seconds() / 100, nil
	})
	if err != nil {
		return err
	}
	if t.fault == syscall.SIGKILL {
		players = slices.Delete(players, victim, victim+1)
	}
	return g.awaitLevel(ctx, players...)
}

// disturb returns the argument for Paced that sends as much whatever the fault, or with none.
func (r *run) disturb(player *proc.Server, fault syscall.Signal) func(sent int) bool {
	from := r.count(r.Margin)
	until := from + r.count(r.Freeze)
	return func(sent int) bool {
		switch {
		case sent == from && fault != 0:
			player.Signal(fault)
		case sent == until && fault == syscall.SIGSTOP:
			player.Signal(syscall.SIGCONT)
		}
		return sent < until+from
	}
}
