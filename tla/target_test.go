//go:build tla

package tla

import (
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/span"
)

// A target is a store, with what can go wrong on its side.
type target struct {
	*world
	name     string
	selector span.Selector
	store    listStore
	backups  []listStore // every earlier state of the store since its last move
	late     []span.Span // of a connection that has ended
}

func newTarget(w *world, name string) *target {
	selector, err := span.NewSelector([]string{"*" + name + "*"}, 0, 0)
	must(w.t, err)
	t := &target{world: w, name: name, selector: selector}
	if w.operated {
		t.store.bad = badEntries
	}
	return t
}

func (t *target) offerSteps(faulty bool) {
	t.offer(3, len(t.late) > 0, t.commitLate)
	t.offer(1, faulty, t.crash)
	t.offer(1, faulty && len(t.backups) > 0, t.restore)
}

func (t *target) seen() record {
	return record{"target": t.name, "pos": t.position(t.store.pos), "effects": positions(t.store.effects)}
}

func (t *target) commit(c *apply.Committer, spans []span.Span) (span.Position, *connector.Rejection) {
	before := t.store
	pos, rejection, err := c.Commit(t.t.Context(), spans)
	must(t.t, err)
	if t.store.pos != before.pos {
		t.backups = append(t.backups, before)
	}
	return pos, rejection
}

func (t *target) commitLate() {
	n := t.upTo(0, uint64(len(t.late)))
	t.commit(&apply.Committer{Store: &t.store}, t.late[:n])
	t.late = nil
	t.note("CommitLate", tuple{t.name, n}, record{"store": t.seen()})
}

func (t *target) crash() {
	for _, r := range t.runs {
		for _, f := range r.feeds {
			if f.target == t {
				f.close()
			}
		}
	}
	t.late = nil
	t.note("CrashShard", tuple{t.name}, record{"store": t.seen()})
}

// restore prefers a recent backup, from which the target can mostly still recover.
func (t *target) restore() {
	i := max(0, len(t.backups)-1-t.random.IntN(2))
	t.store, t.backups = t.backups[i], t.backups[:i]
	t.note("RestoreShard", tuple{t.name, t.store.pos.Index()}, record{"store": t.seen()})
}
