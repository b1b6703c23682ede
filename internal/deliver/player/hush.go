package player

import (
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A target that takes the whole log gets empty entries too, such as those with which a source notes
// its place. A paced store would make a commit of each, so they wait for a mutation or a marker.

// maxHushed bounds the spans that wait so.
const maxHushed = 1024

// hush returns the spans to push now. It needs mu.
func (f *feed) hush(s span.Span) (due []span.Span) {
	f.hushed = append(f.hushed, s)
	if s.Size() > 0 && len(f.hushed) < maxHushed && s.Size() < 1<<10 && !hasMutations(s) {
		return nil
	}
	due, f.hushed = f.hushed, nil
	return due
}

func hasMutations(s span.Span) bool {
	for e := range s.Entries() {
		for range e.Mutations() {
			return true
		}
	}
	return false
}

func (f *feed) push(s span.Span) {
	f.change(func(q *targetqueue.Queue) {
		if !isPaced(f.store) {
			f.offer(q, s)
			return
		}
		for _, due := range f.hush(s) {
			f.offer(q, due)
		}
	})
}

// mark has the target's position brought up to the fetcher's.
func (f *feed) mark() {
	f.run.fetcher.Mark(f.id)
	f.change(func(q *targetqueue.Queue) {
		for _, s := range f.hushed {
			f.offer(q, s)
		}
		f.hushed = nil
	})
}
