// Package message makes a table's records of the messages of Kafka and MQTT.
//
// A payload that is a JSON object gives the record its fields. Any other is the field `value`. What the protocol sends
// beside it goes into more fields, whose columns a registered table gains by itself.
package message

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A Field is something that a protocol sends beside a payload.
type Field struct {
	// Name needs no escapes in JSON.
	Name string
	JSON []byte
}

// A Converter makes the mutations for one table at a time. It is for one goroutine, and keeps its buffer between uses.
type Converter struct {
	// Columns are those of the protocol's fields.
	Columns []column.Field

	table     record.Table // with no columns if it is not registered
	schemaID  uint64
	value     *column.Field // the column `value`, if there is one
	isWhole   bool          // it is the table's only own column, so it takes objects too
	validator writer.Validator
	record    []byte
}

// Begin chooses the table, and gives it the protocol's columns if it is registered. Call End afterwards, unless it fails.
// A later change to the table is seen by the next Begin.
func (c *Converter) Begin(log *writer.Writer, table string) error {
	if err := limit.CheckName("table", table); err != nil {
		return err
	}
	schema, err := log.Table(table)
	if err != nil {
		c.table, c.schemaID, c.value, c.isWhole = record.Table{Name: table}, 0, nil, false
	} else if schema.ID() != c.schemaID {
		if err := c.load(log, schema); err != nil {
			return err
		}
	}
	c.validator = log.NewValidator()
	return nil
}

func (c *Converter) load(log *writer.Writer, schema span.Schema) error {
	table, err := record.TableOf(schema)
	if err != nil {
		return err
	}
	if len(column.WithMissing(table.Columns, c.Columns)) > len(table.Columns) {
		schema, err = log.AddColumns(table.Name, c.Columns)
		if err != nil {
			return fmt.Errorf("cannot give table %q the column %s: %w", table.Name, c.Columns[0].Name, err)
		}
		return c.load(log, schema)
	}
	c.table, c.schemaID, c.value = table, schema.ID(), nil
	if i := column.Find(table.Columns, "value"); i >= 0 {
		c.value = &table.Columns[i]
	}
	c.isWhole = c.value != nil && len(table.Columns)-len(record.ProtocolColumnsOf(table)) == 1 &&
		(c.value.Kind == column.String || c.value.Kind == column.Binary)
	return nil
}

// End returns what is to be counted once the mutations since Begin have been appended.
func (c *Converter) End() writer.Tally {
	c.validator.Close()
	if cap(c.record) > 64<<10 { // since every connection has a converter
		c.record = nil
	}
	return c.validator.Tally
}

// Table returns the present table. It has no columns if it is not registered.
func (c *Converter) Table() record.Table { return c.table }

// TakesBytes reports whether the table keeps each payload whole, as bytes.
func (c *Converter) TakesBytes() bool { return c.isWhole && c.value.Kind == column.Binary }

// Put returns the mutation for a message, which may be a dead letter, or why the table refuses it. The payload is nil if
// there is none. The mutation lasts until the next call.
func (c *Converter) Put(payload []byte, fields []Field) (span.Mutation, error) {
	if isTooLarge(payload) {
		return span.Mutation{}, ErrTooLarge
	}
	isRegistered := c.schemaID != 0
	object := asObject(payload)
	switch {
	case payload == nil:
		c.record = append(c.record[:0], '{')
	case object != nil && !c.isWhole && (isRegistered && c.table.DeadLetters == "" || jsontext.Value(object).IsValid()):
		return c.PutObject(object, fields)
	case !isRegistered:
		c.record = appendTextOrBytes(append(c.record[:0], '{'), payload)
	case c.value == nil || !c.isWhole && bytes.HasPrefix(trim(payload), []byte("{")):
		return c.Refuse(payload, fields, whyNoObject(payload))
	case c.value.Kind != column.Binary && !IsText(payload):
		return c.Refuse(payload, fields, fmt.Errorf("it is not text, and the column `value` is of the type %v", c.value.Type))
	default:
		c.record = c.appendValue(append(c.record[:0], `{"value":`...), payload)
	}
	return c.checked(span.Put(c.table.Name, nil, c.finish(fields)))
}

// PutObject is Put for the text of an object from its first brace to its last, whose fields no table takes whole.
func (c *Converter) PutObject(object []byte, fields []Field) (span.Mutation, error) {
	object, fields, renamed := keepBoth(object, fields)
	c.record = append(c.record[:0], bytes.TrimRight(object[:len(object)-1], whitespace)...)
	m, err := c.checked(span.Put(c.table.Name, nil, c.finish(fields)))
	for _, name := range renamed {
		if err != nil && strings.Contains(err.Error(), `"`+name+"_") {
			return m, fmt.Errorf("the name %s is the protocol's, so the value's own field of that name is renamed: %w", name, err)
		}
	}
	return m, err
}

// Delete returns the mutation that removes the row of a key, or the row that has the key columns of a JSON object.
func (c *Converter) Delete(key, object []byte) (span.Mutation, error) {
	return c.checked(span.NewMutation(span.OpDelete, c.table.Name, key, object))
}

// Refuse returns the dead letter for a message that makes no record, or the cause if the table has no dead-letter table.
func (c *Converter) Refuse(payload []byte, fields []Field, cause error) (span.Mutation, error) {
	if c.table.DeadLetters == "" {
		return span.Mutation{}, cause
	} else if isTooLarge(payload) {
		return span.Mutation{}, ErrTooLarge
	}
	c.record = appendTextOrBytes(append(c.record[:0], '{'), payload)
	letter, err := record.DeadLetter(c.table.DeadLetters, span.Put(c.table.Name, nil, c.finish(fields)), false, cause)
	if err != nil {
		return letter, err
	}
	return c.checked(letter)
}

// ErrTooLarge is the error for a message that no entry could hold.
var ErrTooLarge = fmt.Errorf("it is over the limit of %s for an entry", limit.Size(limit.Entry))

// isTooLarge reports whether a payload is over the limit, or would be as text, in which a control character takes six bytes.
func isTooLarge(payload []byte) bool {
	size := len(payload)
	if size <= limit.Entry/6 || size > limit.Entry || !IsText(payload) {
		return size > limit.Entry
	}
	for _, b := range payload {
		if b < ' ' && b != '\t' && b != '\n' && b != '\r' {
			size += 5
		}
	}
	return size > limit.Entry
}

func (c *Converter) checked(m span.Mutation) (span.Mutation, error) {
	_, err := c.validator.Validate(&m)
	return m, err
}

// finish adds the fields to the record, and closes it. They come last, so that an error's offset is that in the payload.
func (c *Converter) finish(fields []Field) []byte {
	for _, f := range fields {
		if len(c.record) > 1 {
			c.record = append(c.record, ',')
		}
		c.record = append(append(append(append(c.record, '"'), f.Name...), `":`...), f.JSON...)
	}
	c.record = append(c.record, '}')
	return c.record
}

// appendValue spells a payload for the column `value`. Only a column of text gets the quotes of a JSON string too.
func (c *Converter) appendValue(out, payload []byte) []byte {
	switch {
	case c.value.Kind == column.Binary:
		return AppendBytes(out, payload)
	case c.value.Kind == column.String && !c.value.JSON:
		return AppendText(out, payload)
	case jsontext.Value(trim(payload)).IsValid():
		return append(out, trim(payload)...)
	case c.value.JSON:
		return AppendText(out, payload)
	}
	return AppendText(out, trim(payload)) // such as a time, or 007
}

const whitespace = " \t\r\n"

func trim(payload []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(payload, []byte("\ufeff")), whitespace)
}

// asObject returns a payload's text from its first brace to its last, or nil if there is more to it.
func asObject(payload []byte) []byte {
	if text := trim(payload); len(text) >= 2 && text[0] == '{' && text[len(text)-1] == '}' {
		return text
	}
	return nil
}

func whyNoObject(payload []byte) error {
	if text := trim(payload); bytes.HasPrefix(text, []byte("{")) {
		var object struct{}
		return fmt.Errorf("it is malformed JSON: %w", errors.Unwrap(json.Unmarshal(text, &object)))
	}
	return problem.Errorf("it is not a JSON object, but %.24q", payload).Fix("A column named `value` would take it")
}

// IsText reports whether every store can keep some bytes in a column of text.
func IsText(b []byte) bool { return bytes.IndexByte(b, 0) < 0 && utf8.Valid(b) }

// AppendText appends bytes for which IsText holds, as a JSON string.
func AppendText(out, text []byte) []byte {
	out, _ = jsontext.AppendQuote(out, text) // which fails only for what is not UTF-8
	return out
}

// AppendBytes appends a JSON string for a binary column.
func AppendBytes(out, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), b), '"')
}

func appendTextOrBytes(out, payload []byte) []byte {
	switch {
	case payload == nil:
		return append(out, `"value":null`...)
	case IsText(payload):
		return AppendText(append(out, `"value":`...), payload)
	}
	return AppendBytes(append(out, `"value_bytes":`...), payload)
}
