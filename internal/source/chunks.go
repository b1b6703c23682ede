package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

const (
	defaultCopyWorkers = 2
	// A chunk aims for chunkBytes, and stops short of its range at maxChunkBytes.
	chunkBytes    = 2 << 20
	maxChunkBytes = 8 << 20
	// firstChunkRows is few, since nothing is known yet of the rows' size.
	firstChunkRows = 1000
)

// A chunk is the rows of one range, from one snapshot.
type chunk struct {
	keys connector.KeyRange
	read chan struct{} // closed once the fields below are set

	rows  []chunkRow
	bytes int
	arena []byte // the latest block of the rows' keys and values
	// isShort means that it has stopped before the end of its range.
	isShort bool
	sees    connector.Visibility
	fence   connector.Offset
	err     error
}

type chunkRow struct {
	put span.Mutation
	// A row that the log cannot hold has a flaw. It has a name then, or if it is large.
	flaw error
	name string
}

var errChunkFull = errors.New("the chunk is full")

// keep copies a row into the chunk.
func (k *chunk) keep(row connector.Row, maxEntry int) {
	kept := chunkRow{put: row.Put, flaw: flawOf(&row)}
	value := row.Put.Value()
	if kept.flaw != nil || len(value) > maxEntry/2 {
		kept.name = row.Name()
	}
	if kept.flaw != nil {
		value = nil
	}
	size := len(row.Put.Key()) + len(value)
	if k.arena == nil || cap(k.arena)-len(k.arena) < size {
		k.arena = make([]byte, 0, max(size, min(max(k.bytes, 4<<10), 256<<10)))
	}
	start := len(k.arena)
	k.arena = append(append(k.arena, value...), row.Put.Key()...)
	var key []byte
	if row.Put.Key() != nil {
		key = k.arena[start+len(value):]
	}
	kept.put = withRow(row.Put, key, k.arena[start:start+len(value)])
	k.rows, k.bytes = append(k.rows, kept), k.bytes+size+keyOverhead
}

// withRow returns a put with other bytes.
func withRow(put span.Mutation, key, value []byte) span.Mutation {
	next := span.Put(put.Table(), key, value).WithSchema(put.SchemaID())
	if p, placed := put.Partition(); placed {
		return next.InPartition(p)
	}
	if put.AllPartitions() {
		return next.InAllPartitions()
	}
	return next
}

// copyInChunks copies a table with a key. Its chunks are read side by side and appended in order, so that its
// progress is one key.
func (c *tableCopy) copyInChunks(reader connector.TableCopy) error {
	var rows atomic.Int64 // for the next chunk
	rows.Store(firstChunkRows)
	for {
		t, _ := c.store.table(c.name)
		var err error
		switch {
		case t.Copy == nil || c.ctx.Err() != nil:
			return context.Cause(c.ctx)
		case !t.Copy.Read:
			err = c.copyRanges(reader, t.Copy.After, &rows)
		case len(t.Copy.Again) > 0:
			k := &chunk{keys: connector.KeyRange{Keys: t.Copy.Again[:min(len(t.Copy.Again), 4)]}}
			c.read(c.ctx, reader, k)
			err = cmp.Or(c.appendChunk(k, k.sees), c.pace(k.bytes)) // waiting first would give the rows time to move again
		default:
			c.prepareEnd()
			err = c.inTurn(c.endIfWhole)
		}
		if err != nil {
			return err
		}
	}
}

func (c *tableCopy) endIfWhole(t *tableState) error {
	if !t.Copy.Read || len(t.Copy.Again) > 0 {
		return nil
	}
	return c.end(t)
}

// copyRanges goes on after a key, until the table's end or a chunk that stops short.
func (c *tableCopy) copyRanges(reader connector.TableCopy, after []byte, rows *atomic.Int64) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	planned := make(chan *chunk, cmp.Or(c.CopyWorkers, defaultCopyWorkers))
	var running sync.WaitGroup
	running.Go(func() { c.plan(ctx, reader, after, rows, planned, &running) })
	// The snapshot of the chunk that was appended so many ago is older than that of any which is still to come.
	var err error
	var snapshots []connector.Visibility
	for k := range planned {
		<-k.read
		if ctx.Err() == nil {
			var oldest connector.Visibility
			if len(snapshots) > cap(planned)+1 {
				oldest, snapshots = snapshots[0], snapshots[1:]
			}
			err = c.pace(k.bytes)
			if err == nil {
				err = c.appendChunk(k, oldest)
			}
			snapshots = append(snapshots, k.sees)
			if len(k.rows) > 0 {
				rows.Store(int64(min(max(len(k.rows)*chunkBytes/k.bytes, 1), 8*len(k.rows))))
			}
		}
		if err != nil || k.isShort {
			cancel()
		}
		c.chunks.Release(1)
	}
	running.Wait()
	return err
}

// plan cuts the table into ranges, and starts reading each.
func (c *tableCopy) plan(ctx context.Context, reader connector.TableCopy, after []byte, rows *atomic.Int64, planned chan<- *chunk, running *sync.WaitGroup) {
	defer close(planned)
	for more := true; more && c.chunks.Acquire(ctx, 1) == nil; {
		k := &chunk{keys: connector.KeyRange{After: after}, read: make(chan struct{}), rows: make([]chunkRow, 0, rows.Load())}
		k.err = c.query(ctx, func() (err error) {
			k.keys.Through, err = reader.KeyAt(ctx, after, cap(k.rows))
			return err
		})
		after = k.keys.Through
		more = after != nil && k.err == nil
		planned <- k
		running.Go(func() {
			defer close(k.read)
			if k.err == nil {
				c.read(ctx, reader, k)
			}
		})
	}
}

// query calls f as one of the workers.
func (c *tableCopy) query(ctx context.Context, f func() error) error {
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.reading.Release(1)
	return f()
}

func (c *tableCopy) read(ctx context.Context, reader connector.TableCopy, k *chunk) {
	k.err = c.query(ctx, func() (err error) {
		k.sees, err = reader.Read(ctx, k.keys, func(row connector.Row) error {
			k.keep(row, c.maxEntry)
			if k.bytes > maxChunkBytes && k.keys.Keys == nil && row.Flaw == nil {
				return errChunkFull
			}
			return nil
		})
		k.isShort = errors.Is(err, errChunkFull)
		if err == nil || k.isShort {
			k.fence, err = c.copier.Fence(ctx)
		}
		return err
	})
}

// appendChunk appends a chunk's rows as they are now, with the copy's progress. It prunes the window by a snapshot, if it is given one.
func (c *tableCopy) appendChunk(k *chunk, oldest connector.Visibility) error {
	if k.err != nil {
		return k.err
	}
	if err := c.Await(c.ctx, k.fence); err != nil {
		return err
	}
	return c.inTurn(func(t *tableState) error {
		if err := c.addRows(t, k); err != nil {
			return err
		}
		progress := t.editCopy()
		switch {
		case k.keys.Keys != nil:
			progress.Again = slices.DeleteFunc(slices.Clone(progress.Again), func(key []byte) bool {
				return hasKey(k.keys.Keys, key) && !c.window.movedSince(key, k.sees)
			})
		case k.isShort:
			progress.After = k.rows[len(k.rows)-1].put.Key()
		default:
			progress.After, progress.Read = k.keys.Through, k.keys.Through == nil
		}
		if oldest != nil {
			c.window.prune(oldest)
		}
		if progress.Rows >= largeCopyRows {
			return nil
		}
		return c.endIfWhole(t)
	})
}

// addRows stores the copy's progress with each entry that it fills, so that no row of a range is ever appended twice. It
// needs the turn.
func (c *tableCopy) addRows(t *tableState, k *chunk) error {
	progress, asOf := t.editCopy(), c.stream.advance(0, false)
	for i := range k.rows {
		row := &k.rows[i]
		value, ok, err := c.window.latest(row.put.Key(), row.put.Value(), k.sees)
		if row.flaw == nil && err != nil {
			return err
		}
		put := c.withCopyOrigin(row.put.WithValue(value).AsCopied(c.kind), asOf)
		if c.draft.Len() > 0 && c.draft.SizeWith(put) > min(c.maxEntry, partBytes) {
			c.put(c.name, t)
			if err := c.cut(c.try, true); err != nil {
				return err
			}
			progress = t.editCopy()
		}
		flaw := row.flaw
		if ok && flaw == nil {
			flaw = c.addChange(c.try, 0, put)
			if flaw != nil && !errors.Is(flaw, connector.ErrUnfit) {
				return flaw
			}
		}
		if ok && flaw != nil {
			name := cmp.Or(row.name, fmt.Sprintf("the row with the key %.80q", put.Key()))
			c.logLeftOut(c.name, name, flaw)
			progress.Omitted.add(name, flaw)
			t.addLacking(put.Key())
		}
		if k.keys.Keys == nil && row.flaw == nil {
			progress.After = put.Key()
			progress.Rows++
		}
	}
	c.shown.rows.Store(progress.Rows)
	return nil
}
