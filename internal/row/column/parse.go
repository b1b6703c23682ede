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

type parser struct{ rest string }

const punctuation = ",:<>()"

// sqlNames are what people who know Spark's SQL will type.
var sqlNames = map[string]string{"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}

func (p *parser) word() string {
	p.rest = strings.TrimSpace(p.rest)
	end := strings.IndexFunc(p.rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(punctuation, r) })
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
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
		f := Field{Name: p.word()}
		if f.Name == "" || !p.consume(":") {
			p.rest = strings.TrimSpace(f.Name + " " + p.rest)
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
	kind := slices.Index(kindNames, name)
	t.Kind = Kind(kind)
	switch {
	case kind < 0:
		return t, problem.Errorf("%.30q is not a type", name).Fix("Choose from: %s", strings.Join(kindNames, ", "))
	case depth > MaxDepth:
		return t, ErrTooDeep
	case t.Kind == Decimal:
		err = p.decimal(&t)
	case t.Kind.IsTime() && p.consume("("):
		t.Unit = Unit(strings.ToLower(p.word()))
		if !t.Kind.takes(t.Unit) || !p.consume(")") {
			err = fmt.Errorf("a %v with a unit is %s", t.Kind, t.Kind.UnitChoices())
		}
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
	if first.Kind > Long && first.Kind != String {
		return Type{}, errors.New("a map's key must be a string, a whole number or a boolean")
	}
	value, err := p.parse(depth)
	return MapOf(first, value), err
}
