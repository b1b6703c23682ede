package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/span"
)

// A Parser turns a line into the mutations of one transaction.
type Parser struct {
	// Table is where Record puts each bare record, under its Key field if that is set.
	Table, Key string

	decoder   jsontext.Decoder
	mutations []span.Mutation
}

// A value may be any JSON and is stored unchanged, so it may have duplicate names and invalid escapes.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Parse returns mutations that are valid until the line is changed or Parse is called again.
func (p *Parser) Parse(line []byte) ([]span.Mutation, error) {
	if !utf8.Valid(line) {
		return nil, ErrNotUTF8
	}
	if err := p.checkSyntax(line); err != nil {
		return nil, err
	}
	p.mutations = p.mutations[:0]
	var err error
	p.start(line)
	if line[0] == '[' {
		err = p.array()
	} else {
		err = p.mutation()
	}
	return p.mutations, err
}

func (p *Parser) start(b []byte) { p.decoder.Reset(bytes.NewBuffer(b), lenient...) }

// checkSyntax makes sure that the line is one whole value, so that reading it cannot fail.
func (p *Parser) checkSyntax(line []byte) error {
	const expected = "Expected JSON Lines: one JSON object on each line"
	if line[0] != '{' && line[0] != '[' {
		return problem.Errorf("the line starts with %.20q", line).Fix("%s, not CSV or other text. For bare records, use --table", expected)
	}
	p.start(line)
	value, err := p.decoder.ReadValue()
	syntax, _ := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case err == nil && len(value) < len(line):
		return problem.Errorf("%.20q follows the JSON value", line[len(value):]).Fix("%s", expected)
	case err == nil:
		return nil
	case tooDeep(line, limit.Nesting+2):
		return errTooDeep
	case errors.Is(err, io.ErrUnexpectedEOF):
		return problem.Errorf("the JSON value is cut off, or goes on past this line").
			Fix("%s, not one pretty-printed document (jq -c converts one)", expected)
	case syntax != nil:
		return fmt.Errorf("bad JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return err
}

var errTooDeep = fmt.Errorf("the JSON is nested deeper than the limit of %d", limit.Nesting)

func tooDeep(value []byte, depth int) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= depth {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), lenient...)
	for decoder.StackDepth() <= depth {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// members calls f for each member of the object that the decoder is at.
func (p *Parser) members(f func(name string, value jsontext.Value) error) error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() == '"' {
		token, err := p.decoder.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		value, err := p.decoder.ReadValue()
		if err == nil {
			err = f(name, value) // the decoder reads a bytes.Buffer in place, so value is part of the line
		}
		if err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

// Record is Parse for a bare record, which must be one JSON object.
func (p *Parser) Record(object []byte) ([]span.Mutation, error) {
	if len(object) > limit.Nesting && tooDeep(object, limit.Nesting) {
		return nil, errTooDeep
	}
	var key []byte
	if p.Key != "" {
		p.start(object)
		err := p.members(func(name string, value jsontext.Value) (err error) {
			if name == p.Key && key != nil {
				return fmt.Errorf("the key field %q is given twice", name)
			} else if name == p.Key {
				key, err = parseKey(name, value)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if key == nil {
			return nil, fmt.Errorf("the record has no field %q to take its key from", p.Key)
		}
	}
	p.mutations = append(p.mutations[:0], span.Put(p.Table, key, object))
	return p.mutations, nil
}

func (p *Parser) array() error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != ']' {
		if err := p.mutation(); err != nil {
			return fmt.Errorf("mutation %d: %w", len(p.mutations)+1, err)
		}
	}
	return nil
}

// fields are the members of one mutation. Those that are absent are nil.
type fields struct {
	table, op, key, value, partition, schema []byte
}

func (p *Parser) mutation() error {
	if p.decoder.PeekKind() != '{' {
		return errors.New(`expected an object such as {"table":"t","key":"k","value":1}`)
	}
	var f fields
	if err := p.members(f.set); err != nil {
		return err
	}
	op, err := parseOp(f.op)
	switch {
	case err != nil:
		return err
	case f.table == nil:
		return problem.Errorf(`the field "table" is missing`).Fix("For bare records, use --table")
	case f.value == nil && (op == span.OpPut || op == span.OpAdd):
		return errors.New(`the field "value" is missing`)
	}
	m, err := withPartition(span.NewMutation(op, string(f.table), f.key, f.value), f.partition)
	if err != nil {
		return err
	}
	if f.schema != nil {
		id, err := strconv.ParseUint(string(f.schema), 16, 64)
		if err != nil {
			return fmt.Errorf(`the field "schema" must be an id as read prints it, not %.40q`, f.schema)
		}
		m = m.WithSchema(id)
	}
	p.mutations = append(p.mutations, m)
	return nil
}

func (f *fields) set(name string, value jsontext.Value) (err error) {
	var field *[]byte
	parsed := []byte(value)
	switch name {
	case "table":
		field = &f.table
		parsed, err = parseString(name, value)
	case "op":
		field = &f.op
		parsed, err = parseString(name, value)
	case "key":
		field = &f.key
		parsed, err = parseKey(name, value)
	case "key_base64":
		field = &f.key
		parsed, err = parseBase64(name, value)
	case "value":
		field = &f.value
		if tooDeep(value, limit.Nesting) {
			err = errTooDeep
		}
	case "value_base64":
		field = &f.value
		parsed, err = parseBase64(name, value)
	case "schema":
		field = &f.schema
		parsed, err = parseString(name, value)
	case "partition":
		field = &f.partition
	default:
		return problem.Errorf("unknown field %.80q", name).
			Fix("A mutation has table, op, key, value and partition. For bare records, use --table")
	}
	if *field != nil {
		return fmt.Errorf("the field %q is given twice", name)
	}
	*field = parsed
	return err
}

func parseString(name string, value jsontext.Value) ([]byte, error) {
	if value.Kind() != '"' {
		return nil, fmt.Errorf("the field %q must be a string, not %.40s", name, value)
	}
	text, err := jsontext.AppendUnquote([]byte{}, value)
	if err != nil {
		return nil, fmt.Errorf("the field %q has an escape that is not a character: %.40s", name, value)
	}
	return text, nil
}

// parseKey takes a number as its text, digit for digit.
func parseKey(name string, value jsontext.Value) ([]byte, error) {
	switch value.Kind() {
	case '0':
		return value, nil
	case '"':
		return parseString(name, value)
	}
	return nil, fmt.Errorf("the field %q must be a string or a number to be a key, not %.40s", name, value)
}

func parseBase64(name string, value jsontext.Value) ([]byte, error) {
	text, err := parseString(name, value)
	if err != nil {
		return nil, err
	}
	b, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, fmt.Errorf("the field %q: %w", name, err)
	}
	return b, nil
}

func parseOp(name []byte) (span.Op, error) {
	for op := span.OpPut; op <= span.OpTruncate; op++ {
		if name == nil || string(name) == op.String() {
			return op, nil
		}
	}
	return 0, problem.Errorf("unknown op %.40q", name).Fix("The ops are put, delete, add and truncate")
}

func withPartition(m span.Mutation, partition []byte) (span.Mutation, error) {
	if partition == nil {
		return m, nil
	}
	if string(partition) == `"all"` {
		return m.InAllPartitions(), nil
	}
	p, err := strconv.ParseUint(string(partition), 10, 64)
	if err != nil {
		return m, fmt.Errorf(`the field "partition" must be a whole number from 0, or "all", not %.40s`, partition)
	}
	return m.InPartition(p), nil
}
