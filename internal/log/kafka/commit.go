package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/retry"
)

// commitTimeout is long enough for Kafka to elect a partition's next leader.
const commitTimeout = 30 * time.Second

// commitAll commits one group after another, each as soon as the previous one is done. It returns at the first failure.
func (t *Term) commitAll(ctx context.Context) error {
	for {
		t.mu.Lock()
		err := t.changed.Wait(ctx, &t.mu, func() bool { return !t.next.empty() })
		g := t.next
		t.next = group{ticket: g.ticket + 1}
		if g.entries != nil {
			t.appended++ // the transaction's marker takes an offset
		}
		t.changed.Broadcast()
		t.mu.Unlock()
		if err == nil {
			err = t.commit(ctx, g)
		}
		if err != nil {
			return err
		}
		t.mu.Lock()
		for key, value := range g.notes {
			t.applyNote(key, value)
		}
		t.durable = g.ticket
		if g.entries != nil {
			t.end = g.last + 1
		}
		t.changed.Broadcast()
		t.mu.Unlock()
	}
}

// commit writes a group as one Kafka transaction. After a failure the transaction stays open, and the next term aborts
// it.
func (t *Term) commit(ctx context.Context, g group) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := t.producer.BeginTransaction(); err != nil {
		return err
	}
	if g.notes != nil {
		t.revision++
		g.notes[revisionNote] = numberNote(t.revision)
	}
	if g.entries != nil {
		g.entries[len(g.entries)-1].Headers = header{g.schemas, t.revision}.encode()
	}
	var notes []*kgo.Record
	for _, key := range slices.Sorted(maps.Keys(g.notes)) {
		notes = append(notes, &kgo.Record{Topic: t.log.URL.StateTopic(), Key: []byte(key), Value: g.notes[key]})
	}
	failures := make(chan error, 1)
	produced := func(_ *kgo.Record, err error) {
		if err != nil && len(failures) == 0 { // franz-go calls this from one goroutine
			failures <- err
		}
	}
	for _, r := range slices.Concat(g.entries, notes) {
		t.producer.Produce(ctx, r, produced)
	}
	if err := t.producer.Flush(ctx); err != nil {
		return fmt.Errorf("Kafka has not taken a transaction: %w", err) //nolint:staticcheck // a name
	} else if len(failures) > 0 {
		return fmt.Errorf("Kafka refused a transaction: %w", <-failures) //nolint:staticcheck // a name
	}
	for i, r := range g.entries {
		if want := int64(g.last) - int64(len(g.entries)-i); r.Offset != want {
			return fmt.Errorf("an entry landed at offset %d instead of %d: Kafka has lost records, or somebody else writes to the topic",
				r.Offset, want)
		}
	}
	for _, r := range notes {
		if r.Offset != t.stateEnd {
			return fmt.Errorf("a note landed at offset %d of topic %s instead of %d: Kafka has lost records, or somebody else writes to it",
				r.Offset, r.Topic, t.stateEnd)
		}
		t.stateEnd++
	}
	if notes != nil {
		t.stateEnd++ // the transaction's marker takes an offset
	}
	if err := t.producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("cannot commit a transaction: %w", err)
	}
	if g.entries != nil {
		return t.awaitMarker(ctx, int64(g.last))
	}
	return nil
}

// awaitMarker returns once readers can see a transaction. Kafka answers a commit before that, and
// whoever is given an index must be able to read it.
func (t *Term) awaitMarker(ctx context.Context, offset int64) error {
	for {
		_, next, err := t.view.fetch(ctx, t.watcher, offset)
		if next > offset {
			return nil
		} else if err == nil {
			continue
		}
		if retry.Sleep(ctx, retryEvery, nil) != nil {
			return fmt.Errorf("a transaction that was committed does not show: %w", err)
		}
		if v, err := t.log.currentView(ctx, t.log.URL.Topic); err == nil && v.id == t.view.id {
			t.view = v
		}
	}
}
