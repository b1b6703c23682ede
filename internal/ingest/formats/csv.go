package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/row/column"
)

// How far a file is read ahead for a value that shows how its column writes numbers and dates.
const (
	lookaheadRows  = 1000
	lookaheadBytes = 1 << 20
)

type csvReader struct {
	rows    *csvRows
	header  []string
	columns []csvColumn
	// minCells leaves out the columns with no name at the header's end.
	minCells int
	warn     func(string)
	record   []byte
	// hasEmptyRows means that one has been warned of.
	hasEmptyRows bool
}

func (r *Reader) openCSV(input io.Reader, format Format, options Options) error {
	lines, index := newTextLines(input), indexColumns(options.Columns)
	d, titles, err := findHeader(lines, format, index, options.IsStream)
	if errors.Is(err, io.EOF) {
		r.next = func() (Record, error) { return Record{}, io.EOF }
		return nil
	} else if err != nil {
		return err
	}
	c := &csvReader{rows: newCSVRows(lines, d), warn: options.Warn}
	header, err := c.rows.next()
	if err == nil {
		err = header.malformed
	}
	if err == nil {
		err = c.setHeader(header.cells, index, options)
	}
	if err != nil {
		return Place{Number: header.line}.Wrap(err)
	}
	if len(titles) > 0 {
		c.warn(fmt.Sprintf("the header is line %d, so %s above it is left out: %.60q", header.line, words.Count(len(titles), "line"), titles[0]))
	}
	for _, each := range c.columns[:c.minCells] {
		r.Columns = append(r.Columns, column.Field{Name: each.name, Type: column.Type{Kind: column.String}})
	}
	if !options.IsStream {
		c.lookAhead()
		c.shareDecimalMark()
	}
	r.next = c.next
	return nil
}

func (c *csvReader) setHeader(cells []string, index columnIndex, options Options) error {
	c.header = slices.Clone(cells)
	seen := map[string]bool{}
	for i, cell := range cells {
		name := cleanName(cell)
		if name == "" {
			name = "column_" + strconv.Itoa(i+1)
		} else {
			c.minCells = i + 1
		}
		field, ok := index.find(name)
		if !ok {
			field = column.Field{Name: name, Type: column.Type{Kind: column.String}}
		}
		if seen[field.Name] {
			return problem.Errorf("the header has the column %.100q twice", field.Name).Fix("Give each column a name of its own")
		}
		seen[field.Name] = true
		c.columns = append(c.columns, csvColumn{
			name: field.Name, member: memberName(field.Name), typ: field.Type,
			locale: options.Locale, separator: c.rows.separator, byAppearance: options.ByAppearance,
		})
	}
	return nil
}

// lookAhead lets each column learn its locale from the first rows.
func (c *csvReader) lookAhead() {
	var sample []byte
	for n := 0; n < lookaheadRows && len(sample) < lookaheadBytes; n++ {
		line, err := c.rows.lines.next()
		if err != nil {
			break // it comes again, after the rows before it
		}
		sample = append(sample, line...)
	}
	c.rows.lines.unread(sample)
	if len(sample) > lookaheadBytes {
		sample = sample[:bytes.LastIndexByte(sample[:lookaheadBytes], '\n')+1]
	}
	parser := c.rows.dialect.parser(bytes.NewReader(sample))
	for {
		cells, err := parser.Read()
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil && c.checkWidth(cells) == nil {
			for i := range min(len(cells), len(c.columns)) {
				c.columns[i].locale.learn(strings.TrimSpace(cells[i]))
			}
		}
	}
}

func (c *csvReader) shareDecimalMark() {
	mark := ""
	for _, each := range c.columns {
		if own := each.locale.DecimalMark; own != "" && column.Byte <= each.typ.Kind && each.typ.Kind <= column.Decimal {
			if mark != "" && mark != own {
				return
			}
			mark = own
		}
	}
	for i := range c.columns {
		c.columns[i].fileMark = mark
	}
}

func (c *csvReader) next() (Record, error) {
	for {
		row, err := c.rows.next()
		record := Record{Place: Place{Number: row.line}, Malformed: row.malformed}
		switch {
		case err != nil:
			return record, err
		case outgrowsEntry(row.text):
			return record, errRecordTooLarge
		case row.malformed != nil:
		case max(len(c.header), len(row.cells)) > 1 && countFilled(row.cells) == 0: // with one column, "" is how programs write a null
			if !c.hasEmptyRows {
				c.warn(fmt.Sprintf("line %d has only empty cells, and is left out, as are any more such lines", row.line))
			}
			c.hasEmptyRows = true
			continue
		case len(row.cells) > 1 && slices.Equal(row.cells, c.header):
			c.warn(fmt.Sprintf("line %d repeats the header, and is left out", row.line))
			continue
		default:
			record.Malformed = c.spell(row.cells)
			record.Value = c.record
		}
		if record.Malformed != nil {
			record.Value = row.text
		}
		return record, nil
	}
}

func (c *csvReader) checkWidth(cells []string) error {
	if len(cells) >= c.minCells && countFilled(cells[min(len(cells), len(c.columns)):]) == 0 {
		return nil
	}
	return problem.Errorf("the row has %s, and the header has %d", words.Count(len(cells), "cell"), c.minCells).
		Fix("Give it a cell for each column, and put quotes around any that holds %q", c.rows.separator)
}

// spell sets the record to the JSON of a row. It leaves out empty cells, which makes them null.
func (c *csvReader) spell(cells []string) (err error) {
	if err := c.checkWidth(cells); err != nil {
		return err
	}
	c.record = append(c.record[:0], '{')
	for i := range min(len(cells), len(c.columns)) {
		each := &c.columns[i]
		if cells[i] == "" && !each.typ.Required || i >= c.minCells && isBlank(cells[i]) {
			continue
		}
		c.record, err = each.appendCell(append(appendComma(c.record), each.member...), cells[i])
		if err != nil {
			return fmt.Errorf("column %.100q: %w", each.name, err)
		}
	}
	c.record = append(c.record, '}')
	return nil
}
