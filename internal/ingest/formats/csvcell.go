package formats

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A csvColumn spells the cells of one column as JSON. A cell that is not of the column's type stays a string, so the
// log refuses or rescues it as it would in any other record. Only an ambiguous cell is an error here.
type csvColumn struct {
	name, member string
	typ          column.Type
	locale       Locale
	separator    rune
	fileMark     string // the decimal mark of the file's other numbers, if they agree
	byAppearance bool
}

// nullWords mean null in a column that does not hold text.
var nullWords = map[string]bool{"": true, "NULL": true, "null": true, "None": true, `\N`: true, "NA": true, "N/A": true, "n/a": true, "#N/A": true}

var booleanWords = map[string]bool{
	"true": true, "t": true, "yes": true, "y": true, "1": true, "false": false, "f": false, "no": false, "n": false, "0": false,
}

var floatWords = map[string]string{
	"nan": "NaN", "inf": "Infinity", "+inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity",
}

func (c *csvColumn) appendCell(out []byte, cell string) ([]byte, error) {
	text := strings.TrimSpace(cell)
	switch kind := c.typ.Kind; {
	case c.byAppearance:
		return c.appendByAppearance(out, cell, text), nil
	case c.typ.JSON || kind.Nested():
		if jsontext.Value(text).IsValid() {
			return append(out, text...), nil
		}
	case kind == column.String || kind == column.Binary:
	case (text == "" || !isDigits(text[:1])) && nullWords[text]:
		return append(out, "null"...), nil
	case kind == column.Boolean:
		if value, ok := booleanWords[strings.ToLower(text)]; ok {
			return strconv.AppendBool(out, value), nil
		}
	case kind.IsTime() && (c.typ.Unit == "" || !isPlainNumber(text)):
		iso, err := c.locale.readTime(text)
		if kind == column.Date { // spreadsheets and pandas write a date as its midnight
			if day, clock, ok := strings.Cut(strings.Replace(iso, "T", " ", 1), " "); ok && strings.Trim(clock, "0:.") == "" {
				iso = day
			}
		}
		return appendString(out, iso), err
	default:
		return c.appendNumber(out, text)
	}
	return appendString(out, cell), nil
}

func (c *csvColumn) appendNumber(out []byte, text string) ([]byte, error) {
	isWhole := c.typ.Kind <= column.Long || c.typ.Kind == column.Decimal && c.typ.Scale == 0
	number, err := c.locale.readNumber(text, c.separator == ';' || isWhole && c.separator != ',', c.fileMark)
	isFloat := c.typ.Kind == column.Float || c.typ.Kind == column.Double
	switch {
	case err != nil:
		return out, err
	case number == "" && isFloat && floatWords[strings.ToLower(text)] != "":
		return appendString(out, floatWords[strings.ToLower(text)]), nil
	case number == "":
		return appendString(out, text), nil
	case isWhole && strings.Contains(number, "E+") && strings.Contains(number, "."):
		return out, problem.Errorf("%.40q is how a spreadsheet shortens a long number, so digits may be lost", text).
			Fix("Format the column as text or as a number with no decimals, and save it again")
	}
	return append(out, number...), nil
}

// appendByAppearance is stricter than the rest of appendCell. Whatever it takes for a number or a date, a column of that
// type reads in the same way.
func (c *csvColumn) appendByAppearance(out []byte, cell, text string) []byte {
	switch {
	case text == "":
		return appendString(out, cell)
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		return append(out, strings.ToLower(text)...)
	}
	plain := text
	if c.separator != ',' {
		plain = strings.Replace(text, ",", ".", 1)
	}
	// Codes such as 12E3 look like numbers, but programs write an exponent with a point or a sign.
	isCode := strings.ContainsAny(plain, "eE") && !strings.ContainsAny(plain[1:], ".+-")
	if isPlainNumber(plain) && !isCode {
		if number, err := c.locale.readNumber(text, c.separator == ';', c.fileMark); err == nil && number == plain {
			return append(out, number...)
		}
	} else if iso, err := c.locale.readTime(text); err == nil {
		cell = iso
	}
	return appendString(out, cell)
}
