package source

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/span"
)

// A feed is the connector.Feed of one try.
type feed struct {
	*batcher
	// These need the turn.
	transaction uint64                // the id of the stream's
	running     map[string]*tableCopy // the copies that have a worker
	queue       copyQueue
}

func newFeed(b *batcher) *feed {
	f := &feed{batcher: b, running: map[string]*tableCopy{}, queue: copyQueue{added: notify.NewBell()}}
	tables := b.store.allTables()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if tables[name].Copy != nil {
			f.queue.add(name, tables[name].copyKind() != span.NoCopy)
		}
	}
	return f
}

func (f *feed) Phase() connector.Phase                       { return f.store.state().Phase }
func (f *feed) TableStates() map[string]connector.TableState { return f.store.sourceView() }
func (f *feed) Durable() (durable, wanted connector.Offset)  { return f.progress.read() }
func (f *feed) Hurry() notify.Bell                           { return f.hurry }
func (f *feed) Logger() *slog.Logger                         { return f.logger }
func (f *feed) SetHead(head connector.Offset)                { f.update(func(s *status) { s.head = head }) }
func (f *feed) SetPlace(p connector.Place)                   { f.update(func(s *status) { s.place = p }) }
func (f *feed) SetDelay(why string)                          { f.update(func(s *status) { s.delay = why }) }
func (f *feed) LeftOut(table, row string, cause error)       { f.logLeftOut(table, row, cause) }

// Writer is for a connector.RecordSource, which checks its records against their table as a listener does.
func (f *feed) Writer() *writer.Writer { return f.log }

func (f *feed) Connected() {
	f.stream.advance(f.at.Offset, true)
	f.update(func(s *status) { s.failure, s.isStarting = nil, false })
}

func (f *feed) Table(name string) (connector.TableState, bool) {
	t, exists := f.store.table(name)
	return t.sourceView(), exists
}

func (f *feed) AddSchemas(schemas ...span.Schema) error {
	err := f.reserveSchemas(schemas)
	if errors.Is(err, writer.ErrNoRoomForSchemas) {
		return connector.ErrNoRoomForSchemas
	}
	return err
}

// StartAfresh raises the epoch first. So after a crash in the middle, no earlier checkpoint passes for this one's.
func (f *feed) StartAfresh(ctx context.Context, create func() (connector.Offset, error)) error {
	err := f.store.write(func(e *edit) {
		e.restart(connector.Creating)
		e.Epoch++
	})
	if err != nil {
		return err
	}
	f.at = checkpoint{Epoch: f.store.state().Epoch}
	f.update(func(s *status) { s.failure, s.isStarting = nil, true })
	start, err := create()
	if err == nil {
		err = f.Advance(ctx, start)
	}
	if err != nil {
		return err
	}
	return f.store.write(func(e *edit) { e.Phase = connector.Following })
}

func (f *feed) Begin(commit connector.Offset, id uint64) (known uint64) {
	known = f.begin(commit)
	f.transaction = id
	return known
}

func (f *feed) Add(ctx context.Context, before uint64, mutations []span.Mutation) error {
	return f.AddToPartition(ctx, before, 0, mutations)
}

// AddToPartition sends a change where its table's stage has it go.
func (f *feed) AddToPartition(ctx context.Context, before uint64, partition uint32, mutations []span.Mutation) error {
	if len(mutations) == 0 {
		return nil
	}
	name := mutations[0].Table()
	f.dropOldRows(mutations)
	if mutations[len(mutations)-1].Partial() {
		f.markIfLacking(name, mutations)
	}
	t, isPending := f.store.pendingTable(name)
	switch copied := t.copiedPartition(); {
	case !isPending:
	case copied != 0 && copied == partition:
		return f.addDuringCopy(ctx, before, name, t, mutations)
	case t.isStale(partition):
		return nil
	case copied != 0 && mutations[0].Op() == span.OpTruncate:
		t.Copy = new(copyState)
		f.put(name, &t)
	case copied != 0:
	case t.copyKind() != span.NoCopy:
		return f.addDuringCopy(ctx, before, name, t, mutations)
	case t.Stale != "":
		return nil
	}
	for i := 0; t.Refilling && i < len(mutations); i++ {
		mutations[i] = mutations[i].InCopy(span.FallbackCopy)
	}
	return f.addChange(ctx, before, mutations...)
}

func (f *feed) schema(id uint64) span.Schema {
	schema, _ := f.log.KnownSchemas().Get(id) // the zero Schema stands for none
	return schema
}
