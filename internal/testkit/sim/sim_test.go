// Package sim steps the real wal, producer rules, fetcher, queues and committer from one
// goroutine, over a network and a disk that fail, and judges each step by a model of its own.
// A seed decides everything, so a failure replays:
//
//	go test ./internal/testkit/sim -run Schedules -seed N -v
package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
)

var (
	schedules = flag.Uint64("schedules", 1000, "how many seeds to run")
	onlySeed  = flag.Uint64("seed", 0, "run this seed alone, and print its trace")
)

const steps = 1400

// A world is one log, two producers, two players, two shards and an operator.
type world struct {
	random *rand.Rand
	now    time.Time
	trace  []string
	seen   map[string]int // events, by their format

	model     model
	log       logNode
	producers []*producer
	players   []*player
	shards    []*shard
}

// A violation ends a schedule.
type violation string

func failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) note(format string, args ...any) {
	w.seen[format]++
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

// run plays one schedule, and returns what was violated, if anything.
func run(seed uint64) (w *world, violated string) {
	w = &world{random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), seen: map[string]int{}}
	defer func() {
		if r := recover(); r != nil {
			violated = fmt.Sprint(r)
		}
	}()
	w.log = logNode{world: w, disk: disktest.New(seed)}
	for i := range 2 {
		w.producers = append(w.producers, newProducer(w, i == 0))
		w.players = append(w.players, &player{world: w, id: i})
		w.shards = append(w.shards, newShard(w, i))
	}
	w.log.open()

	// Each schedule has only some kinds of fault, so that none is always drowned by the others.
	faults := slices.DeleteFunc(w.faults(), func(func()) bool { return w.chance(40) })
	work, faultRate := w.work(), 0.04*w.random.Float64()*w.random.Float64()
	moveRate := pick(w, []float64{0, 0.003, 0.02})
	for range steps {
		switch {
		case len(faults) > 0 && w.random.Float64() < faultRate:
			pick(w, faults)()
		case w.random.Float64() < moveRate:
			w.seekOrReseed()
		case moveRate > 0 && w.chance(5):
			w.skip()
		case w.chance(15):
			pick(w, w.producers).write()
		default:
			pick(w, work)()
		}
		w.judge()
	}
	w.calmDown()
	return w, ""
}

// work lists the steps that a healthy system keeps taking.
func (w *world) work() []func() {
	work := []func(){w.log.open, w.log.tend, w.log.hearOrphan}
	for _, p := range w.producers {
		work = append(work, p.connect, p.send, p.send, p.append, p.append, p.acknowledge, p.hear)
	}
	for _, s := range w.shards {
		work = append(work, s.commitLate, s.landMove)
	}
	for _, p := range w.players {
		work = append(work, p.start, p.fetch, p.fetch)
		for i := range w.shards {
			for _, step := range []func(*feed){(*feed).connect, (*feed).recover, (*feed).send, (*feed).commit, (*feed).hear, (*feed).tend, (*feed).move} {
				work = append(work, func() {
					if p.feeds != nil {
						step(p.feeds[i])
					}
				})
			}
		}
	}
	return work
}

func (w *world) faults() []func() {
	return []func(){
		w.log.crash, w.log.cutPower, w.log.armDisk, w.log.armDisk, w.log.backUp, w.log.restore,
		func() { pick(w, w.producers).disconnect() },
		func() { pick(w, w.producers).replace() },
		func() { pick(w, w.players).crash() },
		func() { pick(w, w.players).disconnect(pick(w, w.shards)) },
		func() { pick(w, w.players).frozen = w.chance(50) },
		func() { pick(w, w.shards).crash() },
		func() { pick(w, w.shards).backUp() },
		func() { pick(w, w.shards).restore() },
		func() { pick(w, w.shards).flaky = 1 + w.random.IntN(3) },
	}
}

// calmDown stops the faults, the operator and the traffic, and perhaps one player for good. Everything must
// then arrive.
func (w *world) calmDown() {
	w.note("faults stop")
	w.log.disk.Before = nil
	w.players[0].frozen, w.players[1].frozen = false, w.chance(50)
	work := w.work()
	for round := 0; ; round++ {
		for _, step := range work {
			step()
		}
		w.judge()
		missing := w.missing()
		if missing == "" {
			return
		} else if round > 1000 {
			failf("for ever: %s", missing)
		}
	}
}

func TestSchedules(t *testing.T) {
	if *onlySeed != 0 {
		w, violated := run(*onlySeed)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		check.Equal(t, violated, "")
		return
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	seen, workers := map[string]int{}, uint64(runtime.GOMAXPROCS(0))
	for worker := range workers {
		wg.Go(func() {
			for seed := 1 + worker; seed <= *schedules && !t.Failed(); seed += workers {
				w, violated := run(seed)
				if violated != "" {
					t.Errorf("seed %d: %s\nafter:\n%s", seed, violated, strings.Join(w.trace[max(len(w.trace)-30, 0):], "\n"))
				}
				mu.Lock()
				for event, n := range w.seen {
					seen[event] += n
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	for _, event := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%9d  %s", seen[event], event)
	}
	for _, event := range []string{
		logTrimmed, logFull, logLostTail, diskFault, producerRefused, producerLearned, targetHalted, targetRefused, targetAhead, recovered,
		targetRejects, moved["skip"], moved["seek"], moved["reseed"], moveGivenUp, moveNotApplied, movedLate, movedUnderSpans, lateAfterMove, trimmedPastMove,
	} {
		if seen[event] == 0 && !t.Failed() {
			t.Errorf("no schedule reached %q", event)
		}
	}
}

// The events that show that the schedules reach what matters.
const (
	logTrimmed      = "log trims up to %d"
	logFull         = "log is full"
	logLostTail     = "log has lost the unsynced entries after %d"
	diskFault       = "disk fails a %s: %v"
	producerRefused = "producer %s is refused: %v"
	producerLearned = "producer %s learns on resuming that %d is in"
	targetHalted    = "%v halts: %.40s"
	targetRefused   = "%v is refused at %d"
	targetAhead     = "%v hears of %d, which it must check"
	recovered       = "%v recovers %v"
	targetRejects   = "%v entry %d is rejected"
	moveGivenUp     = "%v is given up"
	moveNotApplied  = "%v is not applied: %v"
	movedLate       = "%v lands after its player has gone on"
	movedUnderSpans = "%v has landed with spans in flight"
	lateAfterMove   = "shard %d commits late spans after a move"
	trimmedPastMove = "shard %d has halted, trimmed past after a move"
)

var moved = map[string]string{"skip": "%v passes the entry", "seek": "%v sets the position", "reseed": "%v empties the store"}

func TestOneSeedGivesOneTrace(t *testing.T) {
	var previous []string
	for seed := range uint64(20) {
		first, _ := run(seed)
		second, _ := run(seed)
		check.Equal(t, second.trace, first.trace)
		check.Equal(t, slices.Equal(first.trace, previous), false)
		previous = first.trace
	}
}
