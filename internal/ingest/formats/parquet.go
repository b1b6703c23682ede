package formats

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// A parquetReader puts rows together from the values and levels of their columns, of which it holds a page each. It
// uses parquet-go's structures but not its file reader, which allocates whatever a file claims to need.
type parquetReader struct {
	input  *io.SectionReader
	groups []parquetGroup // those that have not been opened
	root   *parquetNode

	memory, reserved        int
	maxPageBytes, pageBytes int
	packed                  []byte // a page as the file has it

	rowsLeft int64 // in the open row group
	row      int
	record   []byte
}

var errParquetLevels = errors.New("the Parquet file is damaged: its columns disagree about their rows")

// recoverDamage turns a panic into an error, since a damaged file can put any offset or index out of range.
func recoverDamage(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("the Parquet file is damaged (%w)", cause)
	case error:
		*err = damagedParquet(cause)
	default:
		*err = damagedParquet(fmt.Errorf("%v", cause))
	}
}

func damagedParquet(cause error) error {
	if errors.Is(cause, ErrTooLarge) {
		return cause
	}
	return fmt.Errorf("cannot read it as Parquet: %w", unexpected(cause))
}

func (r *Reader) openParquet(input io.Reader, options Options) (err error) {
	p := &parquetReader{memory: options.Memory, maxPageBytes: options.MaxPageBytes}
	p.input, err = r.randomAccess(input)
	if err != nil {
		return err
	}
	defer recoverDamage(&err)
	footer, err := readParquetFooter(p.input, options.Memory)
	if err != nil {
		return err
	}
	p.groups, p.root = footer.Groups, p.plan(footer.Schema, rootDestination(options.Columns))
	r.Columns, r.next = p.root.typ.Fields, p.next
	r.addRangeIndex(footer, options)
	return nil
}

type seekableFile interface {
	io.ReaderAt
	io.Seeker
}

// randomAccess is needed because a Parquet file describes itself at its end.
func (r *Reader) randomAccess(input io.Reader) (*io.SectionReader, error) {
	if seeker, ok := input.(seekableFile); ok {
		if size, err := seeker.Seek(0, io.SeekEnd); err == nil { // a pipe is a file that cannot seek
			return io.NewSectionReader(seeker, 0, size), nil
		}
	}
	spool, err := os.CreateTemp("", "logplayer-*.parquet")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // so that even a kill leaves nothing, where the system allows that
	r.cleanup = append(r.cleanup, func() { _, _ = spool.Close(), os.Remove(spool.Name()) })
	size, err := io.Copy(spool, input)
	return io.NewSectionReader(spool, 0, size), err
}

func (p *parquetReader) next() (record Record, err error) {
	p.row++
	record.Place = Place{Number: p.row, IsRow: true}
	defer recoverDamage(&err)
	for p.rowsLeft == 0 {
		if err := p.openGroup(); err != nil {
			return record, err
		}
	}
	p.rowsLeft--
	for _, c := range p.root.leaves {
		if !c.hasLevel() || c.level.repetition != 0 {
			return record, errParquetLevels
		}
	}
	p.record, err = p.root.append(p.record[:0])
	record.Value = p.record
	return record, err
}

// openGroup returns io.EOF after the last row group.
func (p *parquetReader) openGroup() error {
	if slices.ContainsFunc(p.root.leaves, (*parquetColumn).hasLevel) {
		return errParquetLevels
	} else if len(p.groups) == 0 {
		return io.EOF
	}
	group := p.groups[0]
	if len(group.Columns) != len(p.root.leaves) || group.Rows < 0 {
		return errParquetLevels
	}
	p.groups, p.rowsLeft, p.reserved = p.groups[1:], group.Rows, cap(p.packed)
	for i, c := range p.root.leaves {
		c.open(group.Columns[i].Chunk)
	}
	return nil
}

// append spells the node's next value, and moves its leaves past that.
func (n *parquetNode) append(out []byte) (_ []byte, err error) {
	first := n.leaves[0]
	switch {
	case len(out) > limit.Entry:
		return out, errRecordTooLarge
	case !first.hasLevel():
		return out, errParquetLevels
	case first.level.definition < n.definition:
		return append(out, "null"...), n.skip()
	case n.children == nil:
		return first.appendValue(out)
	case n.repetition > 0:
		return n.appendItems(out)
	}
	out = append(out, '{')
	for _, child := range n.children {
		out, err = child.append(append(appendComma(out), child.member...))
		if err != nil {
			return out, err
		}
	}
	return append(out, '}'), nil
}

// skip passes a value that is null or empty, for which each leaf has one level.
func (n *parquetNode) skip() error {
	for _, c := range n.leaves {
		if !c.hasLevel() || c.level.definition == c.highest.definition {
			return errParquetLevels
		}
		c.isLoaded = false
	}
	return nil
}

func (n *parquetNode) appendItems(out []byte) (_ []byte, err error) {
	first, isMap, brackets := n.leaves[0], len(n.children) == 2, "[]"
	if isMap {
		brackets = "{}"
	}
	if first.level.definition == n.definition {
		return append(out, brackets...), n.skip()
	}
	out = append(out, brackets[0])
	for more := true; more && err == nil; more = first.hasLevel() && first.level.repetition >= n.repetition {
		out = appendComma(out)
		start := len(out)
		out, err = n.children[0].append(out)
		if isMap && err == nil {
			if out[start] != '"' { // JSON's keys are strings
				out = appendString(out[:start], string(out[start:]))
			}
			out, err = n.children[1].append(append(out, ':'))
		}
	}
	return append(out, brackets[1]), err
}
