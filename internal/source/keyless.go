package source

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/span"
)

// A row of a table with no key cannot be told from an equal one, so its copy is one snapshot. The table's changes wait
// on disk meanwhile, and those that the snapshot has not seen follow its rows.

// maxHeldBytes bounds that file. Past it, the copy starts over.
const maxHeldBytes = 4 << 30

// heldChanges are records of a transaction's id, a length and an encoded span.Transaction. They need the turn.
type heldChanges struct {
	file  *os.File // nil until the first
	out   *bufio.Writer
	bytes int64
}

// hold keeps a change for later. With no worker it is dropped, since the next one's snapshot will see it.
func (f *feed) hold(c *tableCopy, mutations []span.Mutation) error {
	if c == nil {
		return nil
	}
	var draft span.Draft
	if draft.SizeWith(mutations...) > f.maxEntry { // the next snapshot has its effect
		f.restartWorker(c.name)
		return nil
	}
	for _, m := range mutations {
		if err := draft.Add(m.InCopy(span.NoCopy)); err != nil {
			return fmt.Errorf("%w: %w", connector.ErrUnfit, err)
		}
	}
	if err := c.held.add(f.transaction, draft.Take(0, false).Bytes()); err != nil {
		f.stopWorker(c.name)
		f.copyFailed(c.name, fmt.Errorf("cannot keep the changes that come during its copy: %w", err))
		f.queue.add(c.name, false)
	}
	return nil
}

func (h *heldChanges) add(transaction uint64, encoded []byte) (err error) {
	if h.file == nil {
		h.file, err = exam.ScratchFile(os.TempDir())
		if err != nil {
			return err
		}
		h.out = bufio.NewWriter(h.file)
	}
	h.bytes += int64(len(encoded))
	if h.bytes > maxHeldBytes {
		return fmt.Errorf("they are over the limit of %s", limit.Size(int64(maxHeldBytes)))
	}
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(h.out.AvailableBuffer(), transaction), uint32(len(encoded)))
	_, _ = h.out.Write(head) // the next write returns the same error
	_, err = h.out.Write(encoded)
	return err
}

func (h *heldChanges) each(f func(transaction uint64, t span.Transaction) error) error {
	if h.file == nil {
		return nil
	}
	err := h.out.Flush()
	for in := bufio.NewReader(io.NewSectionReader(h.file, 0, math.MaxInt64)); err == nil; {
		var head [12]byte
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		encoded := make([]byte, binary.BigEndian.Uint32(head[8:]))
		if _, err := io.ReadFull(in, encoded); err != nil {
			return err
		}
		var t span.Transaction
		t, err = span.DecodeTransaction(encoded)
		if err == nil {
			err = f(binary.BigEndian.Uint64(head[:]), t)
		}
	}
	return err
}

// close may be called on nil.
func (h *heldChanges) close() {
	if h != nil && h.file != nil {
		_ = h.file.Close() // it has no name, and is never read again
	}
}

// copyWhole copies a table with no key.
func (c *tableCopy) copyWhole(reader connector.TableCopy) error {
	k := new(chunk)
	appendRows := func() error {
		full := k
		k = new(chunk)
		return cmp.Or(c.pace(full.bytes), c.inTurn(func(t *tableState) error { return c.addRows(t, full) }))
	}
	var sees connector.Visibility
	var fence connector.Offset
	err := c.query(c.ctx, func() (err error) {
		sees, err = reader.Read(c.ctx, connector.KeyRange{}, func(row connector.Row) error {
			k.keep(row, c.maxEntry)
			if k.bytes < chunkBytes {
				return nil
			}
			return appendRows()
		})
		if err == nil {
			fence, err = c.copier.Fence(c.ctx)
		}
		return err
	})
	if err == nil {
		err = cmp.Or(appendRows(), c.Await(c.ctx, fence))
	}
	if err != nil {
		return err
	}
	c.prepareEnd()
	return c.inTurn(func(t *tableState) error {
		err := c.held.each(func(transaction uint64, held span.Transaction) error {
			if sees(transaction) {
				return nil
			}
			var mutations []span.Mutation
			for m := range held.Mutations() {
				mutations = append(mutations, m.InCopy(c.kind))
			}
			return c.add(c.try, 0, mutations...)
		})
		if err != nil {
			return err
		}
		return c.end(t)
	})
}
