package mysql

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// MySQL's own type for JSON keeps one of two members of a name. Its parser reads every fraction as a double, and gets
// the last digit of a long one wrong. Its SQL does neither, so a document with such a number is built from SQL's values.

// appendJSON appends an expression for exactly that document.
func appendJSON(b, text []byte) ([]byte, error) {
	start, needsSQL := len(b), false
	b = append(b, "CAST("...)
	for d := jsontext.NewDecoder(bytes.NewBuffer(text)); ; {
		token, err := d.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return b, errors.New("it is not JSON, or has a name twice")
		}
		kind := token.Kind()
		if kind != '}' && kind != ']' && b[len(b)-1] != '(' {
			b = append(b, ',')
		}
		switch kind {
		case '{':
			b = append(b, "JSON_OBJECT("...)
		case '[':
			b = append(b, "JSON_ARRAY("...)
		case '}', ']':
			b = append(b, ')')
		case '"':
			b = appendString(b, []byte(token.String()))
		case '0':
			literal, isParsedExactly := jsonNumber(token.String())
			if literal == "" {
				return b, fmt.Errorf("its number %.40s would be rounded", token.String())
			}
			b, needsSQL = append(b, literal...), needsSQL || !isParsedExactly
		default:
			b = append(b, token.String()...)
		}
	}
	if !needsSQL {
		return appendString(b[:start], text), nil
	}
	return append(b, " AS JSON)"...), nil
}

// jsonNumber returns a number in SQL, or "" if no type has it. It is a decimal unless a double would be shown alike.
func jsonNumber(number string) (literal string, isParsedExactly bool) {
	_, errSigned := strconv.ParseInt(number, 10, 64)
	_, errUnsigned := strconv.ParseUint(number, 10, 64)
	if errSigned == nil || errUnsigned == nil {
		return number, true
	}
	const exactDigits, maxPrecision, maxScale = 15, 65, 30
	f, err := strconv.ParseFloat(number, 64)
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	digits, isPlain := len(whole)+len(fraction), !strings.ContainsAny(number, "eE")
	hasExponentAsDouble := f != 0 && math.Abs(f) < 1e-15 || math.Abs(f) >= 1e15 && f == math.Trunc(f)
	switch {
	case isPlain && !hasExponentAsDouble && strconv.FormatFloat(f, 'f', -1, 64) == strings.TrimSuffix(number, ".0"):
		return number + "e0", digits <= exactDigits
	case isPlain && digits <= maxPrecision && len(fraction) <= maxScale:
		return number, false
	case err == nil && standsFor(f, 64, number):
		return strconv.FormatFloat(f, 'e', -1, 64), false
	}
	return "", false
}
