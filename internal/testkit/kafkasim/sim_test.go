// Package kafkasim steps the real rules of a log on Kafka from one goroutine: terms that overlap, a network that loses,
// repeats and delays batches, and a cluster that elects leaders and deletes records. A seed decides everything, so a
// failure replays:
//
//	go test ./internal/testkit/kafkasim -seed N -v
package kafkasim

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

var (
	schedules = flag.Uint64("schedules", 1000, "how many seeds to run")
	onlySeed  = flag.Uint64("seed", 0, "run this seed alone, and print its trace")
)

const (
	steps    = 1500
	maxEntry = 300
)

// The events that show that the schedules reach what matters.
const (
	termEnds       = "%v ends: %v"
	zombieCommits  = "%v commits although it has a successor"
	leaderFollowed = "%v follows a new leader"
	copyAnswered   = "a copy is answered with the first one's offset"
	misplaced      = "the record at %d does not count"
	producerLost   = "producer %s is marked as lost"
	recordsReturn  = "records that were lost come back"
	gapAccepted    = "an operator accepts a gap"
)

type world struct {
	random *rand.Rand
	now    time.Time
	trace  []string
	seen   map[string]int

	cluster    cluster
	terms      [3]*term
	termsBegun int64
	requests   []*request
	// strays are copies of requests that arrive at the worst moment: when the log ends where they expect to land.
	strays       []*request
	strayPercent int

	// producers are those that write now. One that is refused goes on under a new name.
	producers, producersEver []string
	logLost, savesLost       bool
	// counted has every entry that has ever counted, and judged how far the present log has been checked.
	counted      map[entry]bool
	acknowledged []entry
	judged       judgement
}

type entry struct {
	index    uint64
	producer string
	number   int
}

type judgement struct {
	epoch             int32
	offset, lastEntry int64
	numbers           map[string]int
}

// over ends a schedule in which nothing was violated.
type over struct{}

func failf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (w *world) note(format string, args ...any) {
	w.seen[format]++
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) replace(producer string) {
	if i := slices.Index(w.producers, producer); i >= 0 {
		w.producers[i] = fmt.Sprint("p", len(w.producersEver))
		w.producersEver = append(w.producersEver, w.producers[i])
	}
}

// acceptGap does as the docs say: every producer goes on under a new name.
func (w *world) acceptGap() {
	if w.cluster.start == 0 {
		failf("a gap is found in a log that is whole")
	}
	w.note(gapAccepted)
	for _, name := range slices.Clone(w.producers) {
		w.replace(name)
	}
}

func (w *world) acknowledge(e entry) {
	if !w.counted[e] {
		failf("%v is acknowledged, and has never counted", e)
	}
	w.acknowledged = append(w.acknowledged, e)
}

// judge reads the log as a player does. Each producer's numbers must run on, and the schemas of each entry must be saved.
func (w *world) judge() {
	c, j := &w.cluster, &w.judged
	if j.epoch != c.epoch || j.numbers == nil {
		*j = judgement{epoch: c.epoch, numbers: map[string]int{}}
	}
	if j.offset == endOf(c.batches[:c.replicated]) {
		return
	}
	records, next := c.fetch(j.offset, math.MaxInt)
	j.offset = next
	for _, r := range records {
		parsed := check.Must(partition.Parse(r))
		if parsed.Kind == partition.Misplaced {
			w.seen[misplaced]++
		}
		if parsed.Kind == partition.Notes && parsed.BatchOffset == r.Offset && parsed.EntryBefore < j.lastEntry {
			failf("the batch at %d says that the last entry is %d, and it is %d", r.Offset, parsed.EntryBefore, j.lastEntry)
		}
		if parsed.Kind != partition.Entry {
			continue
		}
		j.lastEntry = r.Offset + 1
		for m := range check.Must(span.DecodeTransaction(parsed.Mutations)).Mutations() {
			e := entry{uint64(r.Offset) + 1, m.Table(), check.Must(strconv.Atoi(string(m.Value())))}
			j.numbers[e.producer]++
			if e.number != j.numbers[e.producer] {
				failf("%v follows number %d", e, j.numbers[e.producer]-1)
			}
			if !w.counted[e] && !w.savesLost && !w.logLost && int64(parsed.Schemas) > partition.ParseNumber(c.saved()[partition.AddedNote]) {
				failf("%v shows before its schemas are saved", e)
			}
			w.counted[e] = true
		}
	}
}

// deliver takes one step of a request: it lands, or else is answered.
func (w *world) deliver(i int) {
	r, c := w.requests[i], &w.cluster
	switch {
	case r.landed == nil:
		r.landed = new(c.append(r.bytes))
	case r.from.frozen || !c.has(*r.landed) && c.replicated < len(c.batches):
	default:
		w.requests = slices.Delete(w.requests, i, i+1)
		if !r.from.ended && c.has(*r.landed) {
			r.from.hear(r)
		}
	}
}

// work lists the steps that a healthy system keeps taking.
func (w *world) work() []func() {
	deliver := func() {
		if len(w.requests) > 0 {
			w.deliver(w.random.IntN(len(w.requests)))
		}
	}
	stray := func() {
		if i := slices.IndexFunc(w.strays, func(r *request) bool { return r.batch.Offset == endOf(w.cluster.batches) }); i >= 0 {
			w.cluster.append(w.strays[i].bytes)
			w.strays = slices.Delete(w.strays, i, i+1)
		}
	}
	work := []func(){w.cluster.replicate, w.cluster.replicate, stray, deliver, deliver, deliver, func() {
		if t := w.terms[0]; t == nil || t.ended {
			w.terms[0] = w.newTerm()
		}
	}}
	for i := range w.terms {
		for _, step := range []func(*term){(*term).load, (*term).write, (*term).send, (*term).readBack, (*term).commit, (*term).keepSaved} {
			work = append(work, func() {
				if t := w.terms[i]; t != nil && !t.ended && !t.frozen {
					step(t)
				}
			})
		}
	}
	return work
}

func (w *world) faults() []func() {
	c := &w.cluster
	onTerm := func(f func(*term)) func() {
		return func() {
			if t := pick(w, w.terms[:]); t != nil {
				f(t)
			}
		}
	}
	succeed := func() { w.terms[0], w.terms[1+w.random.IntN(2)] = w.newTerm(), w.terms[0] }
	return []func(){
		c.elect, c.electUncleanly, c.trim, c.loseSaves, succeed, succeed,
		onTerm(func(t *term) { t.ended = true }),
		onTerm(func(t *term) { t.frozen = !t.frozen }),
		func() { w.requests = slices.DeleteFunc(w.requests, func(*request) bool { return w.chance(50) }) },
	}
}

// calmDown stops the faults. Appends must then be acknowledged again, and all that ever were must be in the log.
func (w *world) calmDown() {
	w.note("faults stop")
	for _, t := range w.terms {
		if t != nil {
			t.frozen = false
		}
	}
	work, before := w.work(), len(w.acknowledged)
	for step := 0; len(w.acknowledged) < before+5; step++ {
		if step > 100*steps {
			failf("nothing is acknowledged any more")
		}
		pick(w, work)()
		w.judge()
	}
	for _, e := range w.acknowledged {
		if !w.logLost && w.judged.numbers[e.producer] < e.number {
			failf("%v was acknowledged, and is gone", e)
		}
	}
}

// run plays one schedule, and returns what was violated, if anything.
func run(seed uint64) (w *world, violated string) {
	w = &world{
		random: rand.New(rand.NewPCG(seed, 0)), seen: map[string]int{}, counted: map[entry]bool{},
		producers: []string{"p0", "p1"}, producersEver: []string{"p0", "p1"},
	}
	w.cluster.world, w.strayPercent = w, pick(w, []int{0, 50})
	defer func() {
		if r := recover(); r != nil && r != (over{}) {
			violated = fmt.Sprint(r)
		}
	}()
	// Each schedule has only some kinds of fault, so that none is always drowned by the others.
	faults := slices.DeleteFunc(w.faults(), func(func()) bool { return w.chance(40) })
	work, faultRate := w.work(), 0.04*w.random.Float64()
	for range steps {
		if len(faults) > 0 && w.random.Float64() < faultRate {
			pick(w, faults)()
		} else {
			pick(w, work)()
		}
		w.judge()
	}
	w.calmDown()
	return w, ""
}

func TestSchedules(t *testing.T) {
	if *onlySeed != 0 {
		w, violated := run(*onlySeed)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		check.Equal(t, violated, "")
		return
	}
	seen := map[string]int{}
	for seed := uint64(1); seed <= *schedules; seed++ {
		w, violated := run(seed)
		if violated != "" {
			t.Fatalf("seed %d: %s\nafter:\n%s", seed, violated, strings.Join(w.trace[max(len(w.trace)-30, 0):], "\n"))
		}
		for event, n := range w.seen {
			seen[event] += n
		}
	}
	for _, event := range []string{termEnds, zombieCommits, leaderFollowed, copyAnswered, misplaced, producerLost, recordsReturn, gapAccepted} {
		t.Logf("%9d  %s", seen[event], event)
		if seen[event] == 0 {
			t.Errorf("no schedule reached %q", event)
		}
	}
}
