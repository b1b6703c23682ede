package player

import (
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A target that takes the whole log gets empty entries too, such as those with which a source notes
// its place. A paced store would make a commit of each, so they wait for a mutation or a marker.

// maxDeferred bounds how many spans may be deferred.
const maxDeferred = 1024

// deferEmpty defers a span that has only empty entries, and otherwise returns it with those deferred before. It needs mu.
func (f *feed) deferEmpty(s span.Span) (due []span.Span) {
	f.deferred = append(f.deferred, s)
	if s.Size() > 0 && len(f.deferred) < maxDeferred && s.Size() < 1<<10 && !hasMutations(s) {
		return nil
	}
	due, f.deferred = f.deferred, nil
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
		for _, due := range f.deferEmpty(s) {
			f.offer(q, due)
		}
	})
}

// sendMarker sends the target a progress marker, which brings its position up to the fetcher's.
func (f *feed) sendMarker() {
	f.run.fetcher.Mark(f.id)
	f.change(func(q *targetqueue.Queue) {
		for _, s := range f.deferred {
			f.offer(q, s)
		}
		f.deferred = nil
	})
}
