//go:build tla

package tla

import (
	"testing"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
)

// These agree with config/DeliveryTrace.cfg and config/MovesTrace.cfg.
const (
	maxEntries = 60
	holding    = "a" // the one target that has a hold
)

var (
	playerNames = []string{"p", "q"}
	targetNames = []string{"a", "b"}
	badEntries  = []int{3, 8} // where there is an operator to skip them
)

// A world is a log, two players and two targets, stepped by one schedule.
type world struct {
	*schedule
	t       *testing.T
	log     *faultyLog
	runs    []*run
	targets []*target

	producer  *writer.Stream
	receipt   writer.Receipt
	appended  int            // the last index, synced or not
	timeline  int            // counts the times that the log was opened
	timelines map[uint64]int // the log's ids for those
	hold      uint64
	backups   []logBackup

	operated bool // stores reject some entries, and an operator moves them
	moves    []*move
}

type logBackup struct {
	dir      string
	timeline int
	hold     uint64
}

// recordDelivery returns what the code did in that many steps under faults, and in as many more
// as it needed to come to rest.
func recordDelivery(t *testing.T, seed uint64, steps int, operated bool) trace {
	w := &world{schedule: newSchedule(seed), t: t, timelines: map[uint64]int{}, operated: operated}
	w.log = openLog(t, w.random.Uint64)
	w.opened()
	must(t, w.log.SetHolds(t.Context(), []txlog.Hold{{Name: holding}}))
	for _, name := range targetNames {
		w.targets = append(w.targets, newTarget(w, name))
	}
	for _, name := range playerNames {
		w.runs = append(w.runs, newRun(w, name))
	}
	for i := 0; ; i++ {
		w.offerSteps(i < steps)
		if !w.step() {
			break
		}
		if i > 10*steps {
			t.Fatalf("seed %d: delivery does not come to rest", seed)
		}
	}
	for _, r := range w.runs {
		r.stop()
	}
	w.note("AtRest", tuple{}, record{})
	return w.trace
}

func (w *world) offerSteps(faulty bool) {
	w.offer(12, faulty && w.appended < maxEntries, w.append)
	w.offer(15, w.unsynced(), w.sync)
	w.offer(2, faulty && !w.unsynced(), w.trim)
	w.offer(2, faulty, func() { w.backups = append(w.backups, logBackup{w.log.backup(), w.timeline, w.hold}) })
	w.offer(1, faulty, w.restartLog)
	w.offer(1, faulty && len(w.backups) > 0, w.restoreLog)
	for _, r := range w.runs {
		r.offerSteps(faulty)
	}
	for _, t := range w.targets {
		t.offerSteps(faulty)
	}
	for _, m := range w.moves {
		m.offerSteps(faulty)
	}
}

func (w *world) end() uint64    { return w.log.Info().End.Index() }
func (w *world) base() uint64   { return w.log.Info().Base.Index() }
func (w *world) unsynced() bool { return uint64(w.appended) > w.end() }

func (w *world) opened() {
	var err error
	w.producer, err = w.log.OpenStream("", 0, 0, func(error) {})
	must(w.t, err)
	w.receipt, w.appended = writer.Receipt{}, int(w.end())
	w.timeline++
}

func (w *world) noteLog(action string, args ...any) {
	w.note(action, args, record{"log": record{"durable": w.end(), "base": w.base()}})
}

// append gives every entry one size, so that the spec can tell when a queue is full.
func (w *world) append() {
	table, touched := "", set{}
	for _, name := range targetNames {
		if w.random.IntN(3) > 0 {
			table, touched = table+name, append(touched, name)
		} else {
			table += "_"
		}
	}
	w.appended++
	transaction, err := span.NewTransaction(span.Put(table, nil, effect{w.appended, w.timeline}.bytes()))
	must(w.t, err)
	w.receipt, err = w.producer.Append(rpc.Batch{First: w.receipt.Number + 1, Transactions: []rpc.Transaction{{Transaction: transaction}}})
	must(w.t, err)
	w.noteLog("AppendEntry", touched)
}

func (w *world) sync() {
	must(w.t, w.log.Sync(w.receipt))
	w.nameTimeline()
	w.noteLog("Sync", w.appended)
}

func (w *world) nameTimeline() {
	if id := w.log.Info().End.Timeline(); id != 0 && w.timelines[id] == 0 {
		w.timelines[id] = w.timeline
	}
}

func (w *world) trim() {
	before := w.base()
	w.log.now = w.log.now.Add(2 * retain)
	must(w.t, w.log.Maintain())
	if w.base() != before {
		w.noteLog("Trim", w.base())
	}
}

func (w *world) restartLog() {
	w.log.restart(w.random.IntN(3) > 0)
	w.nameTimeline()
	w.opened()
	w.noteLog("RestartLog", w.end())
}

func (w *world) restoreLog() {
	b := w.backups[max(0, len(w.backups)-1-w.random.IntN(2))]
	w.log.restore(b.dir)
	w.hold = b.hold
	w.opened()
	w.noteLog("RestoreLog", b.timeline, w.end(), w.base(), record{holding: b.hold})
}

func (w *world) position(pos span.Position) tuple {
	return tuple{pos.Index(), w.timelines[pos.Timeline()]}
}

func positions(effects []effect) tuple {
	all := tuple{}
	for _, e := range effects {
		all = append(all, tuple{e.index, e.timeline})
	}
	return all
}
