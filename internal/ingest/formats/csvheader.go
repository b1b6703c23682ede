package formats

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/jsonl"
)

// How far down a header is looked for.
const (
	headerLines = 50
	sampleBytes = 1 << 20
)

// A headerFinder chooses the separator of a CSV file, and the line that names its columns.
type headerFinder struct {
	separators []rune
	columns    columnIndex
	lines      [][]byte
}

// A header is a choice of both.
type header struct {
	dialect
	index int // in the finder's lines
	score int // 0 if it is no header
}

// findHeader leaves the header as the next of the lines, and returns the titles that stood above it.
func findHeader(lines *textLines, format Format, columns columnIndex, isStream bool) (_ dialect, titles []string, err error) {
	f := headerFinder{separators: []rune(",;\t|"), columns: columns}
	if format == TSV {
		f.separators = []rune("\t")
	}
	if err := f.sample(lines, isStream); err != nil {
		return dialect{}, nil, err
	}
	best := f.best()
	if best.score == 0 {
		first := bytes.TrimSpace(f.lines[0])
		if !utf8.Valid(first) || bytes.IndexByte(first, 0) >= 0 {
			return dialect{}, nil, jsonl.ErrNotUTF8
		}
		return dialect{}, nil, problem.Errorf("no header names a column of the table, and the first line is %.60q", first).
			Fix("Start with a line of the columns' names")
	}
	for _, line := range f.lines[:best.index] {
		if title := strings.Trim(string(line), " \t\r\n\""+string(best.separator)); title != "" {
			titles = append(titles, title)
		}
	}
	names := best.splitLeniently(f.lines[best.index])
	best.isPadded = best.separator != '\t' && len(names) > 1 &&
		!slices.ContainsFunc(names[1:], func(name string) bool { return !strings.HasPrefix(name, " ") })
	lines.unread(bytes.Join(f.lines[best.index:], nil))
	return best.dialect, titles, nil
}

// sample reads the lines among which the header must be. It returns io.EOF if all are blank.
func (f *headerFinder) sample(lines *textLines, isStream bool) error {
	for size := 0; len(f.lines) < headerLines && size < sampleBytes; {
		line, err := lines.next()
		if err != nil && len(f.lines) > 0 && (errors.Is(err, io.EOF) || f.best().score > 0) {
			return nil // an error comes again, after the rows before it
		} else if err != nil {
			return err
		}
		if len(f.lines) == 0 {
			text := strings.Trim(string(line), "\"\r\n")
			if named, ok := strings.CutPrefix(text, "sep="); ok && len(named) == 1 && named[0] < utf8.RuneSelf && named != "\x00" { // Excel's way to name the separator
				f.separators = []rune(named)
				continue
			} else if strings.Trim(text, " \t,;") == "" {
				continue
			}
		}
		line = bytes.Clone(line)
		for n := 0; n < headerLines && len(line) < sampleBytes && f.endsInQuotes(line); n++ { // a heading is wrapped in its cell
			more, _ := lines.next()
			line = append(line, more...)
		}
		f.lines, size = append(f.lines, line), size+len(line)
		if isStream && f.best().score > 0 {
			break
		}
	}
	return nil
}

func (f *headerFinder) endsInQuotes(line []byte) bool {
	last := bytes.LastIndexByte(line, '"')
	if bytes.Count(line, []byte(`"`))%2 == 0 {
		return false
	}
	return line[0] == '"' || slices.Contains(f.separators, rune(line[last-1]))
}

func (f *headerFinder) best() (best header) {
	for _, separator := range f.separators {
		d := dialect{separator: separator}
		rows := make([][]string, len(f.lines))
		for i, line := range f.lines {
			if len(line) <= sampleBytes {
				rows[i] = d.splitLeniently(line)
			}
		}
		index, score := headerByShape(rows)
		if f.columns.isRegistered() {
			index, score = f.headerByNames(rows)
		}
		if score > best.score {
			best = header{d, index, score}
		}
	}
	return best
}

// maxCells leaves room for the empty columns of a spreadsheet, which has 16,384.
const maxCells = 4 * column.MaxFields

// headerByNames chooses the first of the rows that name the most columns.
func (f *headerFinder) headerByNames(rows [][]string) (index, score int) {
	for i, cells := range rows {
		named := map[string]bool{}
		for _, cell := range cells {
			if c, ok := f.columns.find(cell); ok {
				named[c.Name] = true
			}
		}
		if len(named) > score {
			index, score = i, len(named)
		}
	}
	return index, score
}

// headerByShape chooses the first row, unless that looks like a title: it is set apart or has only a first cell, and a wider
// row of text follows. The score is higher the more rows are as wide as the header.
func headerByShape(rows [][]string) (index, score int) {
	for i, cells := range rows {
		filled, above := countFilled(cells), countFilled(rows[index])
		if i == 0 || filled == 0 {
			continue
		}
		isSetApart := countFilled(rows[i-1]) == 0
		if filled > above && (isSetApart || above == 1 && !isBlank(rows[index][0])) && !slices.ContainsFunc(cells, startsLikeNumber) {
			index = i
		} else if above > 1 && !isSetApart && len(cells) >= len(rows[index]) && (i+1 == len(rows) || countFilled(rows[i+1]) > 0) {
			break
		}
	}
	width := len(rows[index])
	if width < 2 {
		return index, 1
	}
	for _, cells := range rows[index:] {
		if len(cells) == width {
			score += maxCells
		}
	}
	return index, score + width
}

func startsLikeNumber(cell string) bool {
	cell = strings.TrimLeft(cell, " -")
	return cell != "" && isDigits(cell[:1]) && strings.Trim(cell, "0123456789.,-/: ") == ""
}

// A columnIndex finds the column that a header's cell names.
type columnIndex struct{ exact, folded map[string]column.Field }

func indexColumns(columns []column.Field) columnIndex {
	x := columnIndex{map[string]column.Field{}, map[string]column.Field{}}
	for _, c := range columns {
		x.exact[c.Name], x.folded[foldName(c.Name)] = c, c
	}
	return x
}

func (x columnIndex) isRegistered() bool { return len(x.exact) > 0 }

func (x columnIndex) find(cell string) (column.Field, bool) {
	c, ok := x.exact[cleanName(cell)]
	if !ok {
		c, ok = x.folded[foldName(cell)]
	}
	return c, ok
}

// cleanName also joins the lines of a heading that is wrapped in its cell.
func cleanName(cell string) string { return strings.ReplaceAll(strings.TrimSpace(cell), "\n", " ") }

// foldName gives "Unit Price" and "unit_price" the same name.
func foldName(name string) string { return column.Fold(strings.Join(strings.Fields(name), "_")) }
