package mysql

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A column takes the values of one column of a schema. Even in strict mode the server rounds and trims some values, so
// each is checked here. What the server refuses by itself, such as a number out of range, is left to it.
type column struct {
	attribute
	quoted string
	family mysql.Family
	// kind is the source's logical type, without its parameters.
	kind string
	// paddedTo is the length of PostgreSQL's char(n), whose trailing spaces mean nothing.
	paddedTo int
}

var (
	errRounded = errors.New("it would be rounded")
	errCut     = errors.New("it would be cut short")
	errForm    = errors.New("that type has no such value")
)

// isEnumError reports whether a value is the one that an enum has for a bad label, which strict mode does not take.
func (c *column) isEnumError(text []byte) bool {
	return c.family == mysql.Enum && text != nil && len(text) == 0 && !slices.Contains(c.Labels, "")
}

// appendLiteral appends a value for a statement, or says why the column would not hold exactly that.
func (c *column) appendLiteral(b, text []byte) ([]byte, error) {
	if text == nil {
		if c.isRequired { // the server would make up a value for some
			return b, errors.New("it is NOT NULL")
		}
		return append(b, "NULL"...), nil
	}
	switch c.family {
	case mysql.Integer, mysql.Decimal, mysql.Year:
		return c.appendExactNumber(b, c.asNumber(text))
	case mysql.Float, mysql.Double:
		return c.appendFloat(b, string(c.asNumber(text)))
	case mysql.Bit:
		return c.appendBits(b, text)
	case mysql.Binary, mysql.Geometry:
		return c.appendBinary(b, text)
	case mysql.Date, mysql.DateTime, mysql.Timestamp, mysql.Time:
		return c.appendTime(b, text)
	case mysql.JSON:
		return appendJSON(b, text)
	}
	if c.isEnumError(text) {
		return append(b, '0'), nil
	}
	if c.paddedTo > 0 && c.Name == "char" {
		text = bytes.TrimRight(text, " ")
	}
	return appendString(b, text), c.checkText(text)
}

func appendString(b, text []byte) []byte {
	b = append(b, '\'')
	for {
		i := slices.IndexFunc(text, func(c byte) bool { return c == '\'' || c == '\\' })
		if i < 0 {
			return append(append(b, text...), '\'')
		}
		b, text = append(append(b, text[:i]...), text[i], text[i]), text[i+1:]
	}
}

func (c *column) checkText(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return errors.New("it is not UTF-8")
	case c.family == mysql.Enum:
		return c.checkLabels(string(text))
	case c.family == mysql.Set && len(text) > 0:
		return c.checkLabels(strings.Split(string(text), ",")...)
	case c.Name == "char" && bytes.HasSuffix(text, []byte(" ")):
		return errors.New("it would lose its trailing spaces")
	case (c.Name == "char" || c.Name == "varchar") && len(text) > c.Size && utf8.RuneCount(text) > c.Size:
		return errCut
	}
	return nil
}

// checkLabels is needed since the server takes a label in another case, and a number for the label in that place.
func (c *column) checkLabels(labels ...string) error {
	for _, label := range labels {
		if !slices.Contains(c.Labels, label) && !slices.ContainsFunc(c.Labels, func(own string) bool {
			return !strings.Contains(label, "?") && beyondCatalog.ReplaceAllString(own, "?") == beyondCatalog.ReplaceAllString(label, "?")
		}) {
			return errForm
		}
	}
	return nil
}

var numberForm = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$`)

func parseNumber(text string) (*big.Rat, bool) {
	if !numberForm.MatchString(text) {
		return nil, false
	}
	return new(big.Rat).SetString(text)
}

// standsFor reports whether a float, as it is printed, is the number from which it was read.
func standsFor(f float64, bits int, number string) bool {
	exact, ok := parseNumber(number)
	printed, _ := parseNumber(strconv.FormatFloat(f, 'e', -1, bits))
	return ok && exact.Cmp(printed) == 0
}

func (c *column) asNumber(text []byte) []byte {
	if c.kind == "boolean" && string(text) == "t" {
		return []byte("1")
	} else if c.kind == "boolean" && string(text) == "f" {
		return []byte("0")
	}
	return text
}

func isDigits(text []byte) bool {
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return false
		}
	}
	return len(text) > 0
}

func (c *column) appendExactNumber(b, text []byte) ([]byte, error) {
	whole, fraction, hasPoint := bytes.Cut(text, []byte("."))
	digits := bytes.TrimPrefix(whole, []byte("-"))
	if !isDigits(digits) || hasPoint && !isDigits(fraction) {
		number, ok := parseNumber(string(text))
		if !ok {
			return b, errForm
		}
		places, _ := number.FloatPrec()
		return c.appendExactNumber(b, []byte(number.FloatString(places)))
	}
	fraction = bytes.TrimRight(fraction, "0")
	switch {
	case len(fraction) > c.Scale:
		return b, errRounded
	case c.family == mysql.Decimal && len(bytes.TrimLeft(digits, "0")) > c.Size-c.Scale:
		return b, errors.New("it is out of range")
	case c.family == mysql.Year && len(digits) != 4 && string(digits) != "0": // to which the server would add a century
		return b, errForm
	case len(fraction) == 0:
		return append(b, whole...), nil
	}
	return append(b, text[:len(whole)+1+len(fraction)]...), nil
}

// appendFloat writes all digits of a double, so that the server neither rounds twice nor fails to find the value.
func (c *column) appendFloat(b []byte, text string) ([]byte, error) {
	from, to := 64, 64
	if c.kind == "float" {
		from = 32
	}
	if c.family == mysql.Float {
		to = 32
	}
	isFloat := c.kind == "float" || c.kind == "double"
	if !isFloat {
		from = to
	}
	f, err := strconv.ParseFloat(text, from)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return b, errForm
	}
	if to == 32 && float64(float32(f)) != f || !isFloat && !standsFor(f, to, text) {
		return b, errRounded
	}
	if c.floatScale >= 0 {
		if kept, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'f', c.floatScale, 64), to); kept != f {
			return b, errRounded
		}
	}
	return strconv.AppendFloat(b, f, 'e', -1, 64), nil
}

func (c *column) appendBits(b, text []byte) ([]byte, error) {
	base := 10
	if c.kind == "string" {
		base = 2
	}
	bits, err := strconv.ParseUint(string(c.asNumber(text)), base, c.Size)
	if err != nil || base == 2 && len(text) != c.Size {
		return b, errForm
	}
	return strconv.AppendUint(b, bits, 10), nil
}

// appendBinary writes the bytes of a binary value, and the text of any other.
func (c *column) appendBinary(b, text []byte) (_ []byte, err error) {
	if c.kind == "binary" {
		digits, hasPrefix := bytes.CutPrefix(text, []byte(`\x`))
		if text, err = hex.AppendDecode(nil, digits); err != nil || !hasPrefix {
			return b, errForm
		}
	}
	switch {
	case c.Name == "binary" && len(text) < c.Size:
		return b, errors.New("it would be padded")
	case strings.HasSuffix(c.Name, "binary") && len(text) > c.Size:
		return b, errCut
	}
	return append(hex.AppendEncode(append(b, "x'"...), text), '\''), nil
}

// In these forms, a 9 stands for any digit. A fraction may follow the seconds.
const dayForm = "9999-99-99"

var (
	dateForms = []string{dayForm + " 99:99:99", dayForm + "T99:99:99", dayForm}
	timeForms = []string{"99:99:99", "999:99:99", "-99:99:99", "-999:99:99"}
)

// hasForm is used since a regular expression would take a third of the time that a row's statement takes to build.
func hasForm(text []byte, form string) bool {
	return slices.EqualFunc(text, []byte(form), func(got, want byte) bool { return got == want || want == '9' && '0' <= got && got <= '9' })
}

func (c *column) appendTime(b, text []byte) ([]byte, error) {
	forms := dateForms
	if c.family == mysql.Time {
		forms = timeForms
	}
	text = bytes.TrimSuffix(text, []byte("+00")) // the session is in UTC
	whole, fraction, hasPoint := bytes.Cut(text, []byte("."))
	switch {
	case !slices.ContainsFunc(forms, func(form string) bool { return hasForm(whole, form) }),
		hasPoint && (!isDigits(fraction) || hasForm(whole, dayForm)):
		return b, errForm
	case len(bytes.TrimRight(fraction, "0")) > c.Size:
		return b, errRounded
	case c.family == mysql.Date && bytes.ContainsAny(whole[len(dayForm):], "123456789"):
		return b, errCut
	case c.family == mysql.Date:
		text = whole[:len(dayForm)]
	}
	return appendString(b, text), nil
}

// appendEquals appends a condition that holds for a literal's value. Unless it must be exact, a collation decides.
func (c *column) appendEquals(b, text []byte, isExact bool) (_ []byte, err error) {
	if text == nil {
		return append(append(b, c.quoted...), " IS NULL"...), nil
	}
	b = append(append(b, c.quoted...), '=')
	start := len(b)
	b, err = c.appendLiteral(b, text)
	if !isExact || err != nil {
		return b, err
	}
	switch literal := b[start:]; c.family {
	case mysql.Text:
		b = fmt.Appendf(b, " AND CAST(CONVERT(%s USING utf8mb4) AS BINARY)=CAST(%s AS BINARY)", c.quoted, literal)
	case mysql.JSON:
		b = fmt.Appendf(b[:start-len(c.quoted)-1], "CAST(%s AS BINARY)=CAST(CAST(%s AS JSON) AS BINARY)", c.quoted, string(literal))
	case mysql.Geometry:
		b = fmt.Appendf(b[:start-len(c.quoted)-1], "CAST(%s AS BINARY)=%s", c.quoted, string(literal))
	}
	return b, nil
}
