package compute

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// A rate is sustained if no event waits longer than half a window, and the waits level off. Micro-batches
	// grow as the rate nears what Spark can do, and beyond that they grow without end.
	longestWait = 5 * time.Second
	mostGrowth  = 1.25
	outage      = time.Second
)

// A turn is one system's way through a kill.
type turn struct {
	steady            *report.Series
	trips             []trip
	killed, restarted time.Duration
}

// adcounts runs both systems at the highest rate that Spark sustains.
func (r *run) adcounts(ctx context.Context) error {
	rate := r.Rate
	var theirs, ours turn
	if r.Steps > 0 {
		err := r.withSpark(ctx, func(f *feed) (err error) {
			rate, err = r.highestRate(ctx, f)
			if err != nil {
				return err
			}
			light, err := f.pace(ctx, perSecond, r.Warm)
			if err != nil {
				return err
			}
			r.New("adcounts", "Spark, at 100 events a second", report.Milliseconds).AddTimes(usage.Usage{}, latencies(light)...)
			theirs, err = r.turn(ctx, f, "Spark", rate)
			return err
		})
		if err != nil {
			return err
		}
	}
	err := r.withStages(ctx, func(f *feed) (err error) {
		ours, err = r.turn(ctx, f, "Stages", rate)
		return err
	})
	if err != nil {
		return err
	}
	r.Judge(report.Row{Name: "Rate", Figure: float64(rate), Unit: "events/s"})
	r.Judge(report.Row{Name: "Stages, event to count, p99", Figure: ours.steady.P99, Unit: report.Milliseconds, Must: report.Under(100)})
	r.Judge(report.Row{Name: "Stages, restart to normal", Figure: ours.recovery(), Unit: "s", Must: report.AtMost(1)})
	if r.Steps == 0 {
		return r.plot(rate, ours)
	}
	r.Judge(report.Row{Name: "Spark's p99 over the stages'", Figure: theirs.steady.P99 / ours.steady.P99, Unit: report.Times, Must: report.AtLeast(10)})
	r.Judge(report.Row{Name: "Spark, restart to first count", Figure: theirs.resumption(), Unit: "s"})
	return r.plot(rate, ours, theirs)
}

// highestRate doubles or halves the rate until it has one on each side, and then bisects.
func (r *run) highestRate(ctx context.Context, f *feed) (int, error) {
	if _, err := f.pace(ctx, r.Rate/4, r.Step); err != nil { // warms the JVM
		return 0, err
	}
	var sustained, tooHigh int
	for step, rate := 0, r.Rate; step < r.Steps || sustained == 0; step++ {
		if rate < 10*perSecond {
			return 0, errors.New("there is no rate that Spark sustains. Is the machine busy?")
		}
		trips, err := f.pace(ctx, rate, r.Step)
		if err != nil {
			return 0, err
		}
		waits, quarter := latencies(trips), len(trips)/4
		longest, growth := slices.Max(waits), seconds(waits[len(waits)-quarter:])/seconds(waits[quarter:2*quarter])
		log.Printf("Spark at %d events a second: the longest wait is %.1f s, and waits grow %.2f×", rate, longest.Seconds(), growth)
		if longest <= longestWait && growth <= mostGrowth {
			sustained = rate
		} else {
			tooHigh = rate
		}
		rate = (sustained + tooHigh) / 2 / perSecond * perSecond
		if tooHigh == 0 {
			rate = 2 * sustained
		}
	}
	if tooHigh == 0 {
		log.Print("Spark has sustained every rate that was tried, so its highest is higher still")
	}
	return sustained, nil
}

func seconds(waits []time.Duration) (sum float64) {
	for _, wait := range waits {
		sum += wait.Seconds()
	}
	return sum
}

// turn sends the same events to either system, and checks the counts.
func (r *run) turn(ctx context.Context, f *feed, name string, rate int) (t turn, err error) {
	f.at, f.next = 1_900_000_000_000, 0 // in windows of their own
	unix.Sync()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		t.trips, err = f.pace(running, rate, r.Warm+r.Steady+r.After)
		return err
	})
	var used usage.Usage
	group.Go(func() (err error) {
		if err := retry.Sleep(running, r.Warm, nil); err != nil {
			return err
		}
		used, err = f.during(func() error { return retry.Sleep(running, r.Steady, nil) })
		if err != nil {
			return err
		}
		t.killed = clock.Now()
		f.kill()
		if err := retry.Sleep(running, outage, nil); err != nil {
			return err
		}
		t.restarted = clock.Now()
		return f.start(ctx)
	})
	if err := group.Wait(); err != nil {
		return t, err
	}
	t.trips = t.trips[r.Warm/gap:]
	steady := slices.DeleteFunc(slices.Clone(t.trips), func(p trip) bool { return p.counted > t.killed })
	if len(steady) == 0 {
		return t, fmt.Errorf("%s counted nothing between the warm-up and the kill", name)
	}
	t.steady = r.New("adcounts", name, report.Milliseconds)
	t.steady.AddTimes(used, latencies(steady)...)
	got, err := f.views(ctx)
	if err != nil {
		return t, err
	}
	return t, f.check(got)
}

// recovery returns the seconds from the restart until a new event is counted within the p99 from before
// the kill. If none is, that is until the last count of the turn.
func (t turn) recovery() float64 {
	normal := time.Duration(math.Ceil(t.steady.P99 * float64(time.Millisecond)))
	return t.untilFirst(func(p trip) bool { return p.due > t.restarted && p.latency() <= normal })
}

func (t turn) resumption() float64 {
	return t.untilFirst(func(p trip) bool { return p.counted > t.restarted })
}

func (t turn) untilFirst(is func(trip) bool) float64 {
	i := slices.IndexFunc(t.trips, is)
	if i < 0 {
		i = len(t.trips) - 1
	}
	return (t.trips[i].counted - t.restarted).Seconds()
}

func latencies(trips []trip) (all []time.Duration) {
	for _, t := range trips {
		all = append(all, t.latency())
	}
	return all
}
