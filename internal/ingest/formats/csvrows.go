package formats

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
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
	scanner  *bufio.Scanner
	returned []byte // lines that come before the scanner's
	number   int    // of the last that was read
}

func newTextLines(input io.Reader) *textLines {
	source := &endRecorder{Reader: jsonl.Text(input)}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, 64<<10), limit.Entry)
	var end byte // Excel for Mac ends lines with a carriage return alone, and the first line shows that
	searched := 0
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		if end == 0 {
			if i := bytes.IndexAny(data[searched:], "\r\n") + searched; i >= searched && (data[i] == '\n' || i+1 < len(data)) {
				end = '\n'
				if data[i] == '\r' && data[i+1] != '\n' && data[i+1] != '\r' {
					end = '\r'
				}
			}
		}
		if i := bytes.IndexByte(data[searched:], end) + searched; end != 0 && i >= searched {
			data[i], searched = '\n', 0
			return i + 1, data[:i+1], nil
		}
		if source.hasEnded && len(data) > 0 {
			searched = 0
			return len(data), data, nil
		}
		searched = max(len(data)-1, 0)
		return 0, nil, nil
	})
	return &textLines{scanner: scanner}
}

// An endRecorder tells the end of the input from an error, after which a part of a line must not pass for all of it.
type endRecorder struct {
	io.Reader
	hasEnded bool
}

func (r *endRecorder) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.hasEnded = errors.Is(err, io.EOF)
	return n, err
}

// next returns a line that is valid until the next call.
func (l *textLines) next() (line []byte, err error) {
	for line = range bytes.Lines(l.returned) {
		l.returned = l.returned[len(line):]
		l.number++
		return line, nil
	}
	if l.scanner.Scan() {
		l.number++
		return l.scanner.Bytes(), nil
	}
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errRecordTooLarge
	case err != nil:
		return nil, err
	}
	return nil, io.EOF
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

// splitLeniently takes a quote inside a cell that does not start with one for text, as spreadsheets do.
func (d dialect) splitLeniently(line []byte) []string {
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
}

func newCSVRows(lines *textLines, d dialect) *csvRows {
	r := &csvRows{dialect: d, lines: lines}
	r.parser = d.parser(r)
	return r
}

var errOpenQuote = problem.Errorf("a quoted cell is not closed, or text follows its closing quote").
	Fix(`Put the whole cell in quotes, and write each quote inside it twice`)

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
	}
	n := copy(into, r.text[r.fed:])
	r.fed += n
	return n, nil
}

func (r *csvRows) next() (row csvRow, err error) {
	r.text, r.fed = r.text[:0], 0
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
