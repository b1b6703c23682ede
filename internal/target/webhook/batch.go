package webhook

import (
	"fmt"
	"iter"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/span"
)

// A batch is the body of one request.
type batch struct {
	body   []byte
	events int
	// first and last are the indexes of the entries that its events are from.
	first, last uint64
	// progress is the receiver's once it has accepted the batch.
	progress connector.TargetProgress
}

// batches yields the events of a span that come after some progress. A batch has whole entries, or a part of one that is
// too large for any. It is over maxBytes only if it has a single event. The last ends the span, and may have no events.
func batches(s span.Span, from connector.TargetProgress, maxEvents, maxBytes int) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		var open batch
		var event []byte
		before := from.Position
		for e := range s.Entries() {
			at := span.NewPosition(s.To().LogID(), e.Timeline(), e.Index(), s.To().Selector())
			earlier := open // the batch as it was before this entry
			for m := range e.Mutations() {
				if at == from.Partial && m.Ordinal() < from.NextOrdinal {
					continue
				}
				event = jsonl.AppendEvent(event[:0], eventID(at, m), e, m)
				for open.events >= maxEvents || open.events > 0 && len(open.body)+len(event)+len(",]") > maxBytes {
					full := open.closed(connector.TargetProgress{Position: before, Partial: at, NextOrdinal: m.Ordinal()})
					next := batch{}
					if earlier.events > 0 { // the entry may yet fit into a batch of its own
						full, next = earlier.closed(connector.TargetProgress{Position: before}), open.after(earlier)
					}
					if !yield(full) {
						return
					}
					open, earlier = next, batch{}
				}
				open.add(e.Index(), event)
			}
			before = at
		}
		yield(open.closed(connector.TargetProgress{Position: s.To()}))
	}
}

// eventID tells a mutation from every other. The timeline keeps apart the entries that share an index after a restore.
func eventID(entry span.Position, m span.Mutation) string {
	return fmt.Sprintf("%016x-%016x-%d-%d", entry.LogID(), entry.Timeline(), entry.Index(), m.Ordinal())
}

func (b *batch) add(index uint64, event []byte) {
	separator := byte(',')
	if b.events == 0 {
		separator, b.first = '[', index
	}
	b.body = append(append(b.body, separator), event...)
	b.events, b.last = b.events+1, index
}

// after returns the events that a batch has gained, from one entry, since it was the earlier one.
func (b *batch) after(earlier batch) batch {
	if b.events == earlier.events {
		return batch{}
	}
	return batch{body: append([]byte{'['}, b.body[len(earlier.body)+1:]...), events: b.events - earlier.events, first: b.last, last: b.last}
}

// closed returns the batch as it is sent. It may overwrite the comma that follows in a later state of the same batch.
func (b *batch) closed(progress connector.TargetProgress) batch {
	return batch{append(b.body, ']'), b.events, b.first, b.last, progress}
}
