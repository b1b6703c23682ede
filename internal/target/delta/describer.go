package delta

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
)

// A describer writes rows as text, for verify. A row has the same text in any file, whatever columns of nulls the table
// has gained. Unless those are a source's present rows, it also has after its column has got another type.
type describer struct {
	batch    *column.Batch
	identity *identifier
	columns  []describedColumn // by name
	// mayBeWidened means that a number's text must not depend on its type.
	mayBeWidened bool
	buffer       []byte
}

type describedColumn struct {
	name string
	*column.Vector
}

var (
	// movedAside ends the name of a column that a retyping has moved.
	movedAside = regexp.MustCompile(`(_before_\d+(_\d+)?)+$`)
	fraction   = regexp.MustCompile(`^-?\d+\.\d*0$`)
	// whereFrom are the columns that are not of a mutation itself.
	whereFrom = []string{logColumn, "_index", "_ordinal", "_time"}
)

func newDescriber(d *definition, b *column.Batch) *describer {
	x := &describer{batch: b, identity: newIdentifier(d, b), mayBeWidened: !d.isSources()}
	for _, v := range b.Columns {
		if !slices.Contains(whereFrom, v.Name) {
			x.columns = append(x.columns, describedColumn{movedAside.ReplaceAllString(v.Name, ""), v})
		}
	}
	slices.SortStableFunc(x.columns, func(a, b describedColumn) int { return cmp.Compare(a.name, b.name) })
	return x
}

// key returns nil for a row that has none.
func (x *describer) key(row int) []byte {
	if !x.identity.hasKey(row) {
		return nil
	}
	return append([]byte{}, x.identity.of(row)...)
}

// values returns a text that lasts until the next call.
func (x *describer) values(row int) []byte {
	b := x.buffer[:0]
	for _, c := range x.columns {
		if !c.Valid(row) {
			continue
		}
		b = append(append(b, c.name...), '=')
		if c.Kind.Nested() {
			b = strconv.AppendQuote(b, string(c.AppendValue(nil, row)))
		} else {
			b = strconv.AppendQuote(b, x.text(c.Vector, row))
		}
		b = append(b, ' ')
	}
	x.buffer = b
	return bytes.TrimSuffix(b, []byte(" "))
}

func (x *describer) text(v *column.Vector, row int) string {
	if v.Kind == column.Float {
		return strconv.FormatFloat(float64(math.Float32frombits(v.U32[row])), 'g', -1, 64)
	}
	text := v.Text(row)
	if x.mayBeWidened && strings.HasSuffix(text, "0") && fraction.MatchString(text) {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}
