// Package salvage checks every byte of a stopped log, and repairs a damaged one by cutting it down to its intact
// part.
package salvage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

// A Report says what a check found, and what a repair would keep: the newest run of intact segments, up to the
// first damage in the last of them.
type Report struct {
	// Damage lists the first damaged place in each damaged file.
	Damage []*segment.Damage
	// Torn counts the bytes of a write that a crash left unfinished. Opening the log removes them without a repair.
	Torn int64

	// Sound means that something can be kept: the entries after Base, up to End.
	Sound     bool
	Base, End uint64
	// LosesStart and LosesEnd tell where a repair would cut. Newest is the highest index that is
	// known to have been in the log.
	LosesStart, LosesEnd bool
	Newest               uint64
	// Headless means that the head is lost, and with it the knowledge of which segments there were.
	Headless bool

	folder disk.Folder
	files  map[string]int64
	keep   segment.Head
}

// Check reads every byte of the log in a folder, and changes nothing. It calls progress with
// the bytes read so far and the total.
func Check(ctx context.Context, folder disk.Folder, progress func(done, total uint64)) (*Report, error) {
	files, err := folder.List()
	if err != nil {
		return nil, err
	}
	if _, ok := files[segment.HeadName]; !ok && segment.Newest(files) == 0 {
		return nil, fmt.Errorf("there is no log in %s", folder.Path(""))
	}
	c := checker{Report: &Report{folder: folder, files: files}, ctx: ctx, progress: progress}
	for _, size := range files {
		c.total += uint64(size)
	}
	if err := c.run(); err != nil {
		return nil, err
	}
	slices.Reverse(c.Damage)
	return c.Report, nil
}

type checker struct {
	*Report
	ctx         context.Context
	progress    func(done, total uint64)
	done, total uint64
}

// recordDamage adds damage to the report, and returns any other error.
func (c *checker) recordDamage(err error) error {
	if damage, ok := errors.AsType[*segment.Damage](err); ok {
		c.Damage = append(c.Damage, damage)
		return nil
	}
	return err
}

// run goes from the newest segment to the oldest.
func (c *checker) run() error {
	head, err := c.head()
	if err != nil {
		return err
	}
	var summary segment.Summary
	for number := max(head.Last, segment.Newest(c.files)); !c.Sound && number >= head.First; number-- {
		var mark int64
		if number == head.Last {
			mark = head.Durable
		}
		if c.LosesEnd { // a later segment was begun, so this one was complete
			mark = c.files[segment.Name(number)]
		}
		err := c.read(head.LogID, number, c.files[segment.Name(number)], func(r *segment.Reader) (err error) {
			summary, err = r.Summary()
			if err != nil {
				return err
			}
			c.Sound, c.Base = true, summary.After
			c.End, err = c.groups(r, summary.After)
			rest, err := r.Finish(mark, err)
			c.keep = segment.Head{LogID: head.LogID, First: number, Last: number, Durable: r.Offset}
			c.Newest = max(c.End, rest.Last)
			if err == nil {
				c.Torn = rest.Written
			}
			return err
		})
		c.LosesEnd = c.LosesEnd || err != nil
		if err := c.recordDamage(err); err != nil {
			return err
		}
	}
	for _, sealed := range slices.Backward(summary.Sealed) {
		if sealed.Number < head.First {
			break
		}
		if err := c.sealed(sealed); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) sealed(sealed segment.Sealed) error {
	err := c.read(c.keep.LogID, sealed.Number, sealed.Size, func(r *segment.Reader) error {
		if _, err := r.Summary(); err != nil {
			return err
		}
		last, err := c.groups(r, sealed.After)
		if !errors.Is(err, io.EOF) {
			return err
		} else if last != sealed.Last {
			return r.Damage(fmt.Sprintf("the segment ends at index %d instead of %d", last, sealed.Last))
		}
		return nil
	})
	c.LosesStart = c.LosesStart || err != nil
	if !c.LosesStart {
		c.keep.First, c.Base = sealed.Number, sealed.After
	}
	return c.recordDamage(err)
}

// head reads the head file. If that is damaged, it rebuilds as much of it as it can from the segments.
func (c *checker) head() (head segment.Head, err error) {
	err = c.withFile(segment.HeadName, func(file *os.File) (err error) {
		head, err = segment.ReadHead(file, file.Name())
		return err
	})
	if err == nil || c.recordDamage(err) != nil {
		return head, err
	}
	c.Headless = true
	head = segment.Head{First: segment.Newest(c.files) + 1}
	for name := range c.files {
		number, ok := segment.ParseName(name)
		if !ok {
			continue
		}
		head.First = min(head.First, number)
		_ = c.withFile(name, func(file *os.File) error { // damage here is met again when the segment is read
			header, err := segment.ReadHeader(file, file.Name())
			if err == nil && number > head.Last {
				head.LogID, head.Last = header.LogID, number
			}
			return err
		})
	}
	return head, nil
}

func (c *checker) withFile(name string, f func(*os.File) error) error {
	file, err := os.Open(c.folder.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return segment.Missing(c.folder.Path(name))
	} else if err != nil {
		return err
	}
	defer file.Close()
	return f(file)
}

func (c *checker) read(logID, number uint64, size int64, f func(*segment.Reader) error) error {
	return c.withFile(segment.Name(number), func(file *os.File) error {
		r, err := segment.NewReader(file, file.Name(), logID, number, size)
		if err != nil {
			return err
		}
		return f(r)
	})
}

// groups reads groups until an error, and returns the last index that was intact.
func (c *checker) groups(r *segment.Reader, last uint64) (uint64, error) {
	for c.ctx.Err() == nil {
		g, err := r.Next(0)
		if err != nil {
			return last, err
		}
		last = g.Last
		c.done += uint64(g.End() - g.Offset)
		c.progress(c.done, c.total)
	}
	return last, context.Cause(c.ctx)
}
