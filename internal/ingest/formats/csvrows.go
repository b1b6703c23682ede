package formats

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/jsonl"
)

// textLines reads lines with their ends, and can take some back.
type textLines struct {
	reader *bufio.Reader
	end    byte // what ends a line, once the first has shown that
	line   []byte
	err    error

	returned []byte // lines that come before the reader's
	number   int    // of the last that was read
}

func newTextLines(input io.Reader) *textLines {
	return &textLines{reader: bufio.NewReaderSize(jsonl.Text(input), 64<<10)}
}

// next returns a line that is valid until the next call. After an error, it returns that again.
func (l *textLines) next() (line []byte, err error) {
	for line = range bytes.Lines(l.returned) {
		l.returned = l.returned[len(line):]
		l.number++
		return line, nil
	}
	if l.end == 0 {
		l.end = l.findEnd()
	}
	for l.line = l.line[:0]; l.err == nil; {
		part, err := l.reader.ReadSlice(l.end)
		l.line = append(l.line, part...)
		switch {
		case len(l.line) > limit.Entry:
			l.err = errRecordTooLarge
		case err == nil: // a program on Windows may write two carriage returns
			l.number++
			return append(bytes.TrimRight(l.line, "\r\n"), '\n'), nil
		case errors.Is(err, io.EOF) && len(l.line) > 0:
			l.number, l.err = l.number+1, err
			return l.line, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			l.err = err
		}
	}
	return nil, l.err
}

// findEnd looks for the carriage return alone, with which Excel for Mac ends lines.
func (l *textLines) findEnd() byte {
	for n := 1; ; n++ {
		start, err := l.reader.Peek(n)
		if err != nil || start[n-1] == '\n' {
			return '\n'
		} else if n > 1 && start[n-2] == '\r' && start[n-1] != '\r' {
			return '\r'
		}
	}
}

// unread takes back the lines that were read last, which must not change afterwards.
func (l *textLines) unread(lines []byte) {
	for range bytes.Lines(lines) {
		l.number--
	}
	if len(l.returned) > 0 {
		lines = slices.Concat(lines, l.returned)
	}
	l.returned = lines
}

// A dialect is how cells are separated.
type dialect struct {
	separator rune
	// isPadded means that a space follows each separator.
	isPadded bool
}

func (d dialect) parser(input io.Reader) *csv.Reader {
	parser := csv.NewReader(input)
	parser.Comma, parser.TrimLeadingSpace, parser.FieldsPerRecord, parser.ReuseRecord = d.separator, d.isPadded, -1, true
	return parser
}

// splitLeniently takes a quote inside a cell that does not start with one for text, as spreadsheets do. It gives no
// cells for a line that may have too many.
func (d dialect) splitLeniently(line []byte) []string {
	if bytes.Count(line, []byte(string(d.separator))) > maxCells {
		return nil
	}
	parser := d.parser(bytes.NewReader(line))
	parser.LazyQuotes = true
	cells, _ := parser.Read() // it fails only for a blank line, which has no cells
	return cells
}

// A csvRow is valid until the next is read.
type csvRow struct {
	cells     []string
	text      []byte
	line      int
	malformed error
}

// csvRows splits lines into rows. The parser gets one line at a time, so that the text of each row is known and bounded.
type csvRows struct {
	dialect
	lines  *textLines
	parser *csv.Reader
	text   []byte // of the row so far
	fed    int    // how much of that the parser has
	// The separators outside quotes in as much of the text as has been counted.
	counted, separators int
	isInQuotes          bool
}

func newCSVRows(lines *textLines, d dialect) *csvRows {
	r := &csvRows{dialect: d, lines: lines}
	r.parser = d.parser(r)
	return r
}

var errOpenQuote = problem.Errorf("a quoted cell is not closed, or text follows its closing quote").
	Fix(`Put the whole cell in quotes, and write each quote inside it twice`)

var errTooManyCells = fmt.Errorf("the row is %w of %d cells", ErrTooLarge, maxCells)

// Read is for the parser.
func (r *csvRows) Read(into []byte) (int, error) {
	for r.fed == len(r.text) {
		if len(r.text) > limit.Entry {
			return 0, errOpenQuote
		}
		line, err := r.lines.next()
		if err != nil {
			return 0, err
		}
		if len(r.text) == 0 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF")) // files were joined with cat
		}
		if len(r.text) > 0 || len(bytes.TrimSpace(line)) > 0 {
			r.text = append(r.text, line...)
		}
		if len(r.text) > maxCells && r.countSeparators() > maxCells {
			return 0, errTooManyCells
		}
	}
	n := copy(into, r.text[r.fed:])
	r.fed += n
	return n, nil
}

// countSeparators comes before the parser, which takes forty bytes for each cell.
func (r *csvRows) countSeparators() int {
	for _, c := range r.text[r.counted:] {
		r.isInQuotes = r.isInQuotes != (c == '"')
		if rune(c) == r.separator && !r.isInQuotes {
			r.separators++
		}
	}
	r.counted = len(r.text)
	return r.separators
}

func (r *csvRows) next() (row csvRow, err error) {
	r.text, r.fed, r.counted, r.separators, r.isInQuotes = r.text[:0], 0, 0, 0, false
	row.cells, err = r.parser.Read()
	row.text, row.line = r.text, r.lines.number+1
	for range bytes.Lines(r.text) {
		row.line--
	}
	firstEnd := bytes.IndexByte(r.text, '\n') + 1
	isOneLine := firstEnd == 0 || firstEnd == len(r.text)
	switch {
	case errors.Is(err, csv.ErrBareQuote) && isOneLine && bytes.Count(r.text, []byte(string(r.separator)+`"`)) == 0:
		row.cells = r.splitLeniently(r.text)
		if row.cells == nil {
			row.malformed = errTooManyCells
		}
	case errors.Is(err, errTooManyCells):
		row.malformed = err
	case errors.Is(err, csv.ErrBareQuote) || errors.Is(err, csv.ErrQuote) || errors.Is(err, errOpenQuote):
		if !isOneLine { // the lines that the quote has swallowed may be good rows
			r.lines.unread(bytes.Clone(r.text[firstEnd:]))
			row.text = r.text[:firstEnd]
		}
		row.malformed = errOpenQuote
	case err != nil:
		return row, err
	}
	if !utf8.Valid(row.text) {
		row.malformed = jsonl.ErrNotUTF8
	}
	row.text = bytes.TrimRight(row.text, "\r\n")
	return row, nil
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func countFilled(cells []string) (n int) {
	for _, cell := range cells {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}
