package sim

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/logplayer/logplayer/fetcher"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A player does one step at a time what internal/deliver/player does in goroutines.
type player struct {
	*world
	id      int
	frozen  bool
	fetcher *fetcher.Fetcher
	at      span.Position // of the fetcher
	arrived span.Span
	feeds   []*feed // nil while the player has no connection to the log
}

// A feed is a queue, and the network between it and its shard.
type feed struct {
	*player
	shard     *shard
	queue     *targetqueue.Queue
	connected bool
	halted    bool
	rejected  uint64 // the entry that the shard last rejected
	moving    *move  // while there is one, the feed neither connects nor moves the hold
	reading   targetqueue.Range
	spans     []message
	answers   []message
}

type message struct {
	number    uint64
	span      span.Span
	pos       span.Position
	rejection *connector.Rejection
}

func (f *feed) String() string { return fmt.Sprintf("player %d, shard %d:", f.id, f.shard.id) }

func (p *player) start() {
	if p.feeds != nil || p.frozen || p.log.service == nil {
		return
	}
	p.at = p.log.service.Info().End
	p.fetcher = fetcher.New(fetcher.Options{Log: p, Start: p.at})
	used := new(atomic.Int64)
	for _, s := range p.shards {
		size := func() int { return 1 + p.random.IntN(700) }
		f := &feed{player: p, shard: s, queue: targetqueue.New(targetqueue.Options{
			Start: p.at.Under(s.selector.Fingerprint()),
			Live:  size(), ReadAhead: size(), Window: size(), Message: size(), Used: used, Total: 2 * size(), Share: size(),
		})}
		p.feeds = append(p.feeds, f)
		p.fetcher.Add(s.selector, f.queue.Push)
	}
	p.note("player %d starts at %d", p.id, p.at.Index())
}

// Read gives the fetcher the one span that has arrived, so that its Run is a single step.
func (p *player) Read(context.Context, span.Position, uint64, []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) { yield(p.arrived, nil) }
}

func (p *player) fetch() {
	if p.feeds == nil || p.frozen || p.at == p.log.service.Info().End {
		return
	}
	var err error
	p.arrived, err = p.log.read(p.at, p.log.service.Info().End.Index())
	if err != nil {
		p.crash()
		return
	}
	p.at = p.arrived.To()
	_ = p.fetcher.Run(context.Background()) // it always complains that the log has stopped
}

func (p *player) crash() {
	for _, f := range p.feeds {
		f.disconnect()
	}
	p.feeds = nil
}

func (p *player) disconnect(s *shard) {
	if p.feeds != nil {
		p.feeds[s.id].disconnect()
	}
}

// disconnect may let what is on the wire reach the shard all the same, with no answer. So it is
// with a move, which the feed gives up.
func (f *feed) disconnect() {
	if len(f.spans) > 0 && f.chance(70) {
		f.shard.late = append(f.shard.late, spansOf(f.spans))
	}
	f.queue.Suspend()
	f.connected, f.moving, f.spans, f.answers = false, nil, nil, nil
}

func (f *feed) running() bool { return f.connected && !f.frozen }

func (f *feed) check(pos span.Position) error {
	log, _ := f.log.service.Describe(context.Background(), pos.Index())
	return log.Check(pos, f.shard.selector.Fingerprint())
}

func (f *feed) connect() {
	if f.connected || f.frozen || f.moving != nil {
		return
	}
	pos := f.shard.store.State().Position
	err := f.check(pos)
	if err != nil && !f.halted {
		f.note(targetHalted, f, err)
	}
	f.halted = err != nil
	if !f.halted {
		f.queue.Resume(pos)
		f.connected = true
	}
}

// recover may go on for a while with a range that the queue has given up.
func (f *feed) recover() {
	if missing, ok := f.queue.Missing(); ok && missing.Term != f.reading.Term && f.chance(70) {
		f.reading = missing
	}
	if f.frozen || f.moving != nil || f.reading.After.Index() >= f.reading.To || !f.queue.WantsRecovered() {
		return
	}
	s, err := f.log.read(f.reading.After, f.reading.To, f.shard.selector)
	if err != nil {
		f.reading.To = 0
		f.disconnect()
		return
	}
	f.note(recovered, f, s)
	f.queue.PushRecovered(f.reading.Term, s)
	f.reading.After = s.To()
}

func (f *feed) send() {
	if f.running() && f.queue.Ready() {
		number, s, _ := f.queue.Next()
		f.note("%v sends #%d %v", f, number, s)
		f.spans = append(f.spans, message{number: number, span: s})
	}
}

func (f *feed) commit() {
	if len(f.spans) > 0 && !f.apply(1+f.random.IntN(len(f.spans))) {
		f.disconnect()
	}
}

func spansOf(messages []message) (spans []span.Span) {
	for _, m := range messages {
		spans = append(spans, m.span)
	}
	return spans
}

// apply has the shard take the first n spans on the wire as one group.
func (f *feed) apply(n int) (ok bool) {
	spans := spansOf(f.spans[:n])
	pos, rejection, err := f.shard.commit(spans)
	if err == nil && rejection == nil && pos.Index() < spans[n-1].To().Index() {
		f.note(targetRefused, f, pos.Index())
	}
	f.spans, f.answers = f.spans[n:], append(f.answers, message{number: f.spans[n-1].number, pos: pos, rejection: rejection})
	if err != nil {
		f.answers = nil
	}
	return err == nil
}

func (f *feed) hear() {
	if !f.running() || len(f.answers) == 0 {
		return
	}
	a := f.answers[0]
	f.answers = f.answers[1:]
	if a.rejection == nil {
		f.take(a.number, a.pos)
		return
	}
	f.rejected = a.rejection.Index
	f.note(targetRejects, f, f.rejected)
	f.disconnect()
}

func (f *feed) take(number uint64, pos span.Position) {
	if f.queue.IsOnLog(pos) {
		if log, _ := f.log.service.Describe(context.Background(), pos.Index()); !log.At.IsEmpty() && f.check(pos) != nil {
			failf("%v the queue vouches for %v: %v", f, pos, f.check(pos))
		}
	} else if f.note(targetAhead, f, pos.Index()); f.check(pos) != nil {
		f.disconnect()
		return
	}
	if f.queue.Answer(number, pos) != nil {
		f.disconnect()
	}
}

// tend probes, sends a marker or moves the hold.
func (f *feed) tend() {
	if !f.running() {
		return
	}
	switch stored, pos := f.queue.Status().Stored, f.shard.store.State().Position; f.random.IntN(3) {
	case 0:
		if pos.Index() < stored.Index() {
			f.disconnect()
		} else if pos != stored {
			f.take(0, pos)
		}
	case 1:
		f.fetcher.Mark(f.shard.id)
	default:
		f.shard.sawHold(stored.Index())
		f.setHold(cmp.Or(stored, f.log.service.Info().Base))
	}
}

func (f *feed) setHold(at span.Position) (ok bool) {
	return !f.log.failed(f.log.service.SetHolds(context.Background(), []txlog.Hold{{Name: fmt.Sprint(f.shard.id), At: at}}))
}
