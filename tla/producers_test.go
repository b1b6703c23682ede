//go:build tla

package tla

import (
	"testing"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/outbox"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
)

const producerName = "shared"

// processNames agrees with config/ProducersTrace.cfg.
var processNames = []string{"p", "q", "r"}

// An appendWorld is real outboxes that append to the real log service under one name.
type appendWorld struct {
	*schedule
	t         *testing.T
	log       *faultyLog
	backups   []appendBackup
	tokens    ordinals
	processes []*process
	stream    *appendStream // the latest
	unsynced  *writer.Receipt
	opens     uint64 // how many tokens the log has recorded
}

// The spec's journal has a record for each token and each entry.
type appendBackup struct {
	dir   string
	opens uint64
}

type appendStream struct {
	*writer.Stream
	owner   *process
	heard   bool
	batches []rpc.Batch
	receipt *writer.Receipt
}

type process struct {
	*appendWorld
	name       string
	outbox     outbox.Outbox
	state      string
	sent       uint64
	superseded bool
	answers    []func() error
}

func recordProducers(t *testing.T, seed uint64, steps int) trace {
	w := &appendWorld{schedule: newSchedule(seed), t: t, tokens: ordinals{}}
	w.log = openLog(t, w.random.Uint64)
	for _, name := range processNames {
		w.processes = append(w.processes, &process{appendWorld: w, name: name, outbox: outbox.New(producerName), state: "idle"})
	}
	for i := range steps {
		// Each newcomer ends the one before, so they come one by one.
		for _, p := range w.processes[:1+i*len(w.processes)/steps] {
			p.offerSteps()
		}
		s := w.stream
		w.offer(8, s != nil && len(s.batches) > 0, w.appendBatch)
		w.offer(8, w.unsynced != nil, w.sync)
		w.offer(8, s != nil && s.heard && s.receipt != nil && w.unsynced == nil, w.acknowledge)
		w.offer(1, true, func() { w.backups = append(w.backups, appendBackup{w.log.backup(), w.opens}) })
		w.offer(1, true, w.restartLog)
		w.step()
	}
	return w.trace
}

// seenLog reads back who appended each durable entry, and as which of its numbers.
func (w *appendWorld) seenLog() record {
	entries := tuple{}
	for s, err := range w.log.Read(w.t.Context(), span.Position{}, w.log.Info().End.Index(), nil) {
		must(w.t, err)
		for e := range s.Entries() {
			for m := range e.Mutations() {
				entries = append(entries, tuple{m.Table(), int(m.Value()[0])})
			}
		}
	}
	progress, err := w.log.Producer(producerName)
	must(w.t, err)
	return record{"entries": entries, "number": progress.Number}
}

func (w *appendWorld) appendBatch() {
	s := w.stream
	receipt, err := s.Append(s.batches[0])
	must(w.t, err)
	s.batches, s.receipt, w.unsynced = s.batches[1:], &receipt, &receipt
	w.note("AppendBatch", tuple{}, record{"log": w.seenLog()})
}

func (w *appendWorld) sync() {
	must(w.t, w.log.Sync(*w.unsynced))
	w.unsynced = nil
	w.note("Sync", tuple{}, record{"log": w.seenLog()})
}

func (w *appendWorld) acknowledge() {
	p, receipt := w.stream.owner, *w.stream.receipt
	p.answers = append(p.answers, func() error { return p.outbox.Acknowledge(receipt.Number, receipt.Index) })
	w.stream.receipt = nil
	w.note("Acknowledge", tuple{}, record{})
}

func (w *appendWorld) restartLog() {
	if n := len(w.backups); n > 0 && w.random.IntN(4) == 0 {
		w.log.restore(w.backups[n-1].dir)
		w.opens = w.backups[n-1].opens
	} else {
		w.log.restart(w.random.IntN(3) > 0)
	}
	w.stream, w.unsynced = nil, nil
	for _, p := range w.processes {
		if p.connected() {
			p.end("idle")
		}
	}
	w.note("RestartLog", tuple{w.opens + w.log.Info().End.Index()}, record{"log": w.seenLog()})
}

func (p *process) connected() bool { return p.state == "opening" || p.state == "open" }

func (p *process) end(state string) { p.state, p.answers, p.superseded = state, nil, false }

func (p *process) offerSteps() {
	p.offer(6, p.outbox.IsOpen() && p.state != "failed", p.add)
	p.offer(10, p.state == "idle", p.open)
	p.offer(10, p.state == "open" && p.sent < p.outbox.Last(), p.send)
	p.offer(10, len(p.answers) > 0, p.hear)
	p.offer(2, p.superseded, func() { p.end("failed"); p.noteStep("Superseded") })
	p.offer(2, p.connected(), p.loseConnection)
}

func (p *process) noteStep(action string, args ...any) {
	o := &p.outbox
	p.note(action, append(tuple{p.name}, args...), record{
		"log": p.seenLog(), "process": tuple{p.state, p.tokens.of(o.Token), o.Acknowledged.Number, o.Last()},
	})
}

func (p *process) add() {
	transaction, err := span.NewTransaction(span.Put(p.name, nil, []byte{byte(p.outbox.Last() + 1)}))
	must(p.t, err)
	p.outbox.Add(rpc.Transaction{Transaction: transaction})
	p.noteStep("Add")
}

func (p *process) open() {
	defer p.noteStep("Open")
	s := &appendStream{owner: p, heard: true}
	var err error
	s.Stream, err = p.log.OpenStream(p.outbox.Name, p.outbox.Token, p.outbox.Acknowledged.Number, func(error) {
		p.superseded = s.heard && p.connected()
	})
	if err != nil {
		p.end("failed")
		return
	}
	if !p.outbox.IsOpen() {
		p.tokens.of(s.Token)
		p.opens++
	}
	p.stream, p.unsynced, p.state = s, nil, "opening"
	p.answers = append(p.answers, func() error {
		p.state, p.sent = "open", s.Number
		return p.outbox.Opened(s.Name, s.Token, outbox.Progress(s.Progress))
	})
}

func (p *process) send() {
	batch := p.outbox.Next(nil, p.random.IntN(200))
	p.sent = batch.First + uint64(len(batch.Transactions)) - 1
	if p.stream.owner == p {
		p.stream.batches = append(p.stream.batches, batch)
	}
	p.noteStep("Send", p.sent)
}

func (p *process) hear() {
	answer := p.answers[0]
	p.answers = p.answers[1:]
	if answer() != nil {
		p.end("failed")
	}
	p.noteStep("Hear")
}

func (p *process) loseConnection() {
	p.end("idle")
	if p.stream.owner == p {
		p.stream.heard = false
	}
	p.noteStep("LoseConnection")
}
