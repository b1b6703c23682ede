package record

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
)

func (d *jsonDecoder) scalar(v *column.Vector, slot int, value []byte) error {
	switch kind := jsontext.Value(value).Kind(); {
	case kind == 'n' && v.Required:
		return errMissing
	case kind == 'n':
		v.State[slot] = column.Null
	case v.JSON && !d.postgres:
		setBytes(v, slot, value)
	case kind == '"':
		return d.text(v, slot, value)
	case kind == '0' && column.Byte <= v.Kind && v.Kind <= column.Decimal:
		return v.SetText(slot, value)
	case kind == '0' && v.Unit != "":
		return v.SetCountText(slot, value)
	case kind == '0' && v.Kind.IsTime():
		return lacksUnit(v, value)
	case kind == '0' && v.Kind == column.String && d.postgres: // a numeric of any size
		setBytes(v, slot, value)
	case kind == 't' && v.Kind == column.Boolean:
		v.U32[slot], v.State[slot] = 1, column.Set
	case kind == 'f' && v.Kind == column.Boolean:
		v.State[slot] = column.Set
	case v.Kind == column.String && (kind == '{' || kind == '['):
		return problem.Errorf("%w", typeMismatch(v, value)).Fix("A column of the type json takes any value")
	default:
		return typeMismatch(v, value)
	}
	return nil
}

func (d *jsonDecoder) text(v *column.Vector, slot int, quoted []byte) (err error) {
	text := d.unquote(quoted)
	switch v.Kind {
	case column.String:
	case column.Array:
		if !d.postgres {
			return typeMismatch(v, quoted)
		}
		return d.postgresArray(v, slot, string(text))
	case column.Binary:
		if d.postgres {
			d.buffer, err = hex.AppendDecode(d.buffer[:0], bytes.TrimPrefix(text, []byte(`\x`)))
		} else {
			d.buffer, err = base64.StdEncoding.AppendDecode(d.buffer[:0], text)
		}
		if err != nil {
			return fmt.Errorf("expected binary as base64, not %s", describe(quoted))
		}
		text = d.buffer
	case column.Float, column.Double:
		if s := string(text); s != "NaN" && s != "Infinity" && s != "-Infinity" && !isNumber(text) {
			return typeMismatch(v, quoted)
		}
		return v.SetText(slot, text)
	case column.Byte, column.Short, column.Integer, column.Long:
		if !isNumber(text) {
			return typeMismatch(v, quoted)
		}
		return v.SetText(slot, text)
	case column.Decimal:
		return v.SetText(slot, text)
	case column.Date, column.Timestamp, column.TimestampNTZ:
		switch {
		case !isNumber(text):
			return v.SetText(slot, text)
		case v.Unit == "":
			return lacksUnit(v, quoted)
		}
		return v.SetCountText(slot, text)
	default:
		return typeMismatch(v, quoted)
	}
	setBytes(v, slot, text)
	return nil
}

// isNumber reports whether text is a number as JSON writes one, but for any zeros in front.
func isNumber(text []byte) bool {
	rest, ok := cutDigits(bytes.TrimPrefix(text, []byte("-")))
	if ok && len(rest) > 0 && rest[0] == '.' {
		rest, ok = cutDigits(rest[1:])
	}
	if ok && len(rest) > 1 && (rest[0] == 'e' || rest[0] == 'E') {
		rest = rest[1:]
		if rest[0] == '+' || rest[0] == '-' {
			rest = rest[1:]
		}
		rest, ok = cutDigits(rest)
	}
	return ok && len(rest) == 0
}

func cutDigits(text []byte) (rest []byte, found bool) {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return text[n:], n > 0
}

func lacksUnit(v *column.Vector, value []byte) error {
	return problem.Errorf("%w", typeMismatch(v, value)).Fix("For numbers, register the column as %s", v.Kind.UnitChoices())
}

func typeMismatch(v *column.Vector, value []byte) error {
	return fmt.Errorf("expected %v, not %s", v.Kind, describe(value))
}

func describe(value []byte) string {
	switch jsontext.Value(value).Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return fmt.Sprintf("the string %.40q", value[1:len(value)-1])
	}
	return fmt.Sprintf("%.40s", value)
}
