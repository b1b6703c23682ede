package mysql

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// A definition is a column as a statement has it.
type definition struct {
	column
	typ driver.Type
	// mayRound means a float with a count of digits, which a Type does not keep.
	mayRound bool
	// given is its default, or the zero Token.
	given   driver.Token
	isFirst bool
	after   string
}

// readColumn reports false for a definition that has anything whose effect it does not know. It takes a character
// set alone for a collation of that, if the likely one is. That changes no value, and a survey finds out if it was wrong.
func (a *alteration) readColumn(p *parser, likely string) (d definition, ok bool) {
	d.Name = p.word()
	tokens := p.rest
	d.typ, p.rest, ok = driver.ReadType(tokens)
	isFloat := d.typ.Family() == driver.Float || d.typ.Family() == driver.Double
	d.mayRound = isFloat && (&parser{tokens[:len(tokens)-len(p.rest)]}).has("(")
	if d.typ.Name == "json" && a.isMariaDB {
		d.typ.Name, d.Collation = "longtext", "utf8mb4_bin"
	}
	var charset string
	maybeRequired := d.typ.Name == "timestamp" // which depends on the session
	for ok && len(p.rest) > 0 {
		switch {
		case p.accept("NOT", "NULL"):
			d.Required, ok = true, d.typ.Name != "timestamp"
		case p.accept("NULL"):
			maybeRequired = false
		case p.accept("DEFAULT", "-"):
			d.given = driver.Token{Kind: driver.Word, Text: "-" + p.word()}
		case p.accept("DEFAULT", "b"):
			d.given = driver.Token{Kind: driver.Word, Text: p.take().Text}
			ok = d.typ.Family() == driver.Integer && len(d.given.Text) == 1
		case p.accept("AUTO_INCREMENT"):
			d.IsSerial, d.Required = true, true
		case p.accept("UNIQUE"):
			p.accept("KEY")
		case p.accept("DEFAULT"):
			d.given = p.take()
			ok = d.given.Kind == driver.Word || d.given.Kind == driver.String
		case p.accept("CHARACTER", "SET"), p.accept("CHARSET"):
			charset = strings.ToLower(p.word())
		case p.accept("COLLATE"):
			d.Collation = strings.ToLower(p.word())
		case p.accept("COMMENT"):
			p.take()
		case p.accept("FIRST"):
			d.isFirst = true
		case p.accept("AFTER"):
			d.after = p.word()
		default:
			ok = p.acceptAny("INVISIBLE", "VISIBLE")
		}
	}
	if family := d.typ.Family(); family == driver.Text || family == driver.Enum || family == driver.Set {
		if charset == "" {
			d.Collation = cmp.Or(d.Collation, a.Collation)
		} else if charset == charsetOf(likely) {
			d.Collation = cmp.Or(d.Collation, likely)
		}
		// The server has other names for utf8 and for a collation that does not start with its character set.
		ok = ok && strings.Contains(d.Collation, "_") && !strings.HasPrefix(d.Collation, "utf8_") && !strings.HasPrefix(d.Collation, "uca")
		ok = ok && charsetOf(d.Collation) != "swe7" && isPlain(strings.Join(d.typ.Labels, "")) && (family == driver.Text || d.typ.Labels != nil)
	} else {
		d.Collation = ""
	}
	d.Type = d.typ.String()
	return d, ok && !maybeRequired
}

// isPlain reports whether text is the same in every client's character set and in every column's but swe7.
func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '}' || r == '\\' })
}

var (
	plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d*)(?:\.(\d+))?$`)
	// A smallInteger is the same in a float.
	smallInteger = regexp.MustCompile(`^(0|-?[1-9]\d{0,4})$`)
)

// oldValue returns the text form of what old rows get in an added column, or nil for NULL.
func (d definition) oldValue(isMariaDB bool) (text []byte, isKnown bool) {
	given, family := d.given.Text, d.typ.Family()
	switch {
	case d.given.Is("NULL") || d.given.Kind == driver.End && !d.Required:
		return nil, true
	case strings.HasSuffix(d.typ.Name, "text") && d.given.Kind != driver.End && !isMariaDB: // MySQL may drop that with a warning
		return nil, false
	case family == driver.Date:
		_, err := time.Parse(time.DateOnly, given)
		return []byte(given), err == nil && d.given.Kind == driver.String
	case family == driver.Float || family == driver.Double:
		given = cmp.Or(given, "0")
		return []byte(given), smallInteger.MatchString(given)
	case family == driver.Text && d.given.Kind != driver.Word:
		return append([]byte{}, given...), isPlain(given) && !strings.HasSuffix(given, " ") && (d.typ.Size == 0 || len(given) <= d.typ.Size)
	case family == driver.Enum && d.given.Kind == driver.End:
		return []byte(d.typ.Labels[0]), true
	case family == driver.Enum:
		return []byte(given), d.given.Kind == driver.String && slices.Contains(d.typ.Labels, given)
	case family != driver.Integer && family != driver.Decimal:
		return nil, false
	case d.given.Kind == driver.End || d.given.Is("FALSE"):
		given = "0"
	case d.given.Is("TRUE"):
		given = "1"
	}
	match := plainNumber.FindStringSubmatch(given)
	if match == nil || len(match[2]) > d.typ.Scale {
		return nil, false
	} else if d.typ.Scale == 0 {
		return []byte(match[1]), true
	}
	return []byte(match[1] + "." + match[2] + strings.Repeat("0", d.typ.Scale-len(match[2]))), true
}
