package mysql

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// selection returns the start of a query for a table's rows. It has NULL for a column that is not wanted, unless that list is nil.
func selection(own sqlrow.Name, s shape, isWanted []bool) string {
	var selected []string
	for i, c := range s.Columns {
		if isWanted == nil || isWanted[i] {
			selected = append(selected, c.typ().Selected(c.Name))
		} else {
			selected = append(selected, "NULL")
		}
	}
	return "SELECT " + strings.Join(selected, ", ") + " FROM " + quoted(own)
}

var number = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// literal returns what a column compares with in the order of its index, for the text form of one of its values.
func (c column) literal(text string) (string, error) {
	switch t := c.typ(); t.Family() {
	case driver.Integer, driver.Year, driver.Decimal:
		if number.MatchString(text) {
			return text, nil
		}
	case driver.Float, driver.Double:
		f, err := strconv.ParseFloat(text, 32+32*count(t.Family() == driver.Double))
		return strconv.FormatFloat(f, 'e', -1, 64), err
	case driver.Bit:
		n, err := strconv.ParseUint(strings.NewReplacer("t", "1", "f", "0").Replace(text), 2, 64)
		return strconv.FormatUint(n, 10), err
	case driver.Binary, driver.Geometry:
		value, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return fmt.Sprintf("x'%x'", value), err
	case driver.Text:
		return inCollation(text, c.Collation), nil
	case driver.Enum: // which sorts by its labels' numbers
		if i := slices.Index(t.Labels, text); i >= 0 || text == "" {
			return strconv.Itoa(i + 1), nil
		}
	case driver.Set:
		var bits uint64
		for i, label := range t.Labels {
			bits |= uint64(count(slices.Contains(strings.Split(text, ","), label))) << i
		}
		return strconv.FormatUint(bits, 10), nil
	default:
		return driver.Literal(strings.TrimSuffix(text, "+00")), nil
	}
	return "", fmt.Errorf("%w: column %q cannot be searched for one of its values", connector.ErrUnfit, c.Name)
}

// comparison returns the condition that some columns, taken in order, compare so with values. The operator is =, > or <=.
// The server would not use its index for a comparison of two rows.
func (s shape) comparison(places []int, operator string, values sqlrow.Row) (condition string, err error) {
	for i, place := range slices.Backward(places) {
		name := driver.Quote(s.Columns[place].Name)
		value, err := s.Columns[place].literal(string(values[i]))
		switch {
		case err != nil:
			return "", err
		case condition == "":
			condition = name + " " + operator + " " + value
		case operator == "=":
			condition = name + " = " + value + " AND " + condition
		default:
			condition = fmt.Sprintf("(%s %s %s OR %[1]s = %[3]s AND %[4]s)", name, operator[:1], value, condition)
		}
	}
	return condition, nil
}

// order returns the clause that sorts rows by the key, if there is one.
func (s shape) order() string {
	if s.Key == nil {
		return ""
	}
	var names []string
	for _, name := range s.Key {
		names = append(names, driver.Quote(name))
	}
	return " ORDER BY " + strings.Join(names, ", ")
}
