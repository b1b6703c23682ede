package column

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// ParseList reads columns such as "id:long not null,tags:array<string>".
func ParseList(text string) ([]Field, error) {
	p := parser{rest: text}
	fields, err := p.fields(0)
	return fields, p.end(err)
}

// ParseType reads one type.
func ParseType(text string) (Type, error) {
	p := parser{rest: text}
	t, err := p.parse(0)
	return t, p.end(err)
}

// ParseStored is ParseType for what String wrote, in this release or an earlier one. Before names could be quoted, a
// backtick was a character like any other, and those tables' records must still fit.
func ParseStored(text string) (Type, error) {
	t, err := ParseType(text)
	if strings.Contains(text, "`") && (err != nil || t.String() != text) {
		p := parser{rest: text, noQuotes: true}
		if old, err := p.parse(0); p.end(err) == nil {
			return old, nil
		}
	}
	return t, err
}

// ParseNames reads names with commas between them, each quoted as in ParseList.
func ParseNames(text string) (names []string, err error) {
	p := parser{rest: text}
	for more := true; more; more = p.consume(",") {
		name, err := p.name()
		if err != nil {
			return nil, err
		}
		if name == "" {
			return nil, p.expected("a name")
		}
		names = append(names, name)
	}
	return names, p.end(nil)
}

type parser struct {
	rest     string
	noQuotes bool
}

func endsWord(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",:<>()", r) }

// sqlNames are what people who know Spark's SQL will type.
var sqlNames = map[string]string{"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}

func (p *parser) word() string {
	p.rest = strings.TrimSpace(p.rest)
	end := strings.IndexFunc(p.rest, endsWord)
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

// name reads a word, or else any text in backticks, in which two backticks stand for one.
func (p *parser) name() (string, error) {
	if p.noQuotes || !p.consume("`") {
		return p.word(), nil
	}
	var name strings.Builder
	for {
		part, rest, isClosed := strings.Cut(p.rest, "`")
		if !isClosed {
			return "", fmt.Errorf("the name %.30q lacks its closing backtick", p.rest)
		}
		name.WriteString(part)
		var isDoubled bool
		p.rest, isDoubled = strings.CutPrefix(rest, "`")
		if !isDoubled {
			return name.String(), nil
		}
		name.WriteByte('`')
	}
}

func (p *parser) consume(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), mark)
	return found
}

func (p *parser) expect(mark string) error {
	if p.consume(mark) {
		return nil
	}
	return p.expected(fmt.Sprintf("%q", mark))
}

func (p *parser) expected(what string) error {
	if p.rest == "" {
		return fmt.Errorf("expected %s at the end", what)
	}
	return fmt.Errorf("expected %s before %.30q", what, p.rest)
}

func (p *parser) end(err error) error {
	p.rest = strings.TrimSpace(p.rest)
	if err == nil && p.rest != "" {
		return p.expected("a comma or the end")
	}
	return err
}

func (p *parser) fields(depth int) (fields []Field, err error) {
	for more := true; more; more = p.consume(",") {
		var f Field
		start := strings.TrimSpace(p.rest)
		f.Name, err = p.name()
		if err != nil {
			return nil, err
		}
		if f.Name == "" || !p.consume(":") {
			p.rest = start
			if item, _, _ := strings.Cut(start, ","); strings.Contains(item, ":") {
				return nil, problem.Errorf("%w", p.expected("NAME:TYPE")).Fix("Put a name with a space or any of ,:<>() in backticks")
			}
			return nil, p.expected("NAME:TYPE")
		}
		f.Type, err = p.parse(depth)
		if err != nil {
			return nil, fmt.Errorf("%.255q: %w", f.Name, err)
		}
		fields = append(fields, f)
		if len(fields) > MaxFields {
			return nil, ErrTooMany
		}
	}
	return fields, nil
}

// Errors for a shape past the limits.
var (
	ErrTooDeep = fmt.Errorf("it is nested deeper than the limit of %d", MaxDepth)
	ErrTooMany = fmt.Errorf("the table has more fields than the limit of %d", MaxFields)
)

func (p *parser) parse(depth int) (t Type, err error) {
	name := strings.ToLower(p.word())
	if own, ok := sqlNames[name]; ok {
		name = own
	}
	if name == jsonName {
		name, t.JSON = String.String(), true
	}
	kind := slices.Index(kindNames, name)
	t.Kind = Kind(kind)
	switch {
	case kind < 0:
		return t, problem.Errorf("%.30q is not a type", name).Fix("Choose from: %s, %s", strings.Join(kindNames, ", "), jsonName)
	case depth > MaxDepth:
		return t, ErrTooDeep
	case t.Kind == Decimal:
		err = p.decimal(&t)
	case t.Kind.IsTime() && p.consume("("):
		err = p.unitAndZone(&t)
	case t.Kind.Nested():
		err = p.expect("<")
		if err == nil {
			t, err = p.nested(t.Kind, depth+1)
		}
		if err == nil {
			err = p.expect(">")
		}
	}
	ahead := *p
	if strings.EqualFold(ahead.word(), "not") && strings.EqualFold(ahead.word(), "null") {
		*p, t.Required = ahead, true
	}
	return t, err
}

func (p *parser) unitAndZone(t *Type) (err error) {
	inside, rest, isClosed := strings.Cut(p.rest, ")")
	p.rest = rest
	choices := fmt.Sprintf("a %v with a unit is %s", t.Kind, t.Kind.UnitChoices())
	if t.Kind == Timestamp {
		choices += ", and one with a zone is like timestamp(UTC) or timestamp(ms,Europe/Berlin)"
	}
	for item := range strings.SplitSeq(inside, ",") {
		item = strings.TrimSpace(item)
		switch unit := Unit(strings.ToLower(item)); {
		case isClosed && t.Unit == "" && t.Kind.takes(unit):
			t.Unit = unit
		case isClosed && t.Zone == nil && t.Kind == Timestamp:
			t.Zone, err = loadZone(item)
			if err != nil {
				return fmt.Errorf("%w: %s", err, choices)
			}
		default:
			return errors.New(choices)
		}
	}
	return nil
}

func (p *parser) decimal(t *Type) error {
	numbers, rest, closed := strings.Cut(p.rest, ")")
	_, err := fmt.Sscanf(strings.ReplaceAll(numbers, " ", "")+")", "(%d,%d)", &t.Precision, &t.Scale)
	p.rest = rest
	if err != nil || !closed || t.Precision < 1 || t.Precision > MaxPrecision || t.Scale < 0 || t.Scale > t.Precision {
		return fmt.Errorf("a decimal needs its digits, up to %d, and how many of them follow the point, as in decimal(10,2)", MaxPrecision)
	}
	return nil
}

func (p *parser) nested(kind Kind, depth int) (Type, error) {
	if kind == Struct {
		fields, err := p.fields(depth)
		return StructOf(fields...), err
	}
	first, err := p.parse(depth)
	if err != nil || kind == Array {
		return ArrayOf(first), err
	}
	if err := p.expect(","); err != nil {
		return Type{}, err
	}
	if first.Kind > Long && first.Kind != String || first.JSON {
		return Type{}, errors.New("a map's key must be a string, a whole number or a boolean")
	}
	value, err := p.parse(depth)
	return MapOf(first, value), err
}
