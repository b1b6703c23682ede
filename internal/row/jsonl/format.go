package jsonl

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/span"
)

// AppendEntry appends a line of `logplayer read`. Its mutations are in the form that Parser reads.
func AppendEntry(b []byte, e span.Entry) []byte { return appendEntry(b, e, false) }

func appendEntry(b []byte, e span.Entry, extended bool) []byte {
	b = strconv.AppendUint(append(b, `{"index":`...), e.Index(), 10)
	b = e.Time().UTC().AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	b = append(b, '"')
	if part, last := e.Part(); part > 0 {
		b = fmt.Appendf(b, `,"part":%d,"last_part":%t`, part, last)
	}
	b = append(b, `,"mutations":[`...)
	separator := ""
	for m := range e.Mutations() {
		schema, _ := e.Schema(m)
		b = appendMembers(append(b, separator...), m, schema)
		if extended {
			b = appendMarks(b, m)
		}
		b, separator = append(b, '}'), ","
	}
	return append(b, "]}\n"...)
}

// AppendEvent appends one of an entry's mutations as AppendEntry does, with an id before its other members.
func AppendEvent(b []byte, id string, e span.Entry, m span.Mutation) []byte {
	b = appendString(append(b, `{"id":`...), id)
	start := len(b)
	schema, _ := e.Schema(m)
	b = appendMembers(b, m, schema)
	b[start] = ','
	return append(b, '}')
}

// appendMembers leaves the mutation's object open.
func appendMembers(b []byte, m span.Mutation, schema span.Schema) []byte {
	b = appendString(append(b, `{"table":`...), m.Table())
	b = appendString(append(b, `,"op":`...), m.Op().String())
	if m.Key() != nil {
		b = appendKey(b, m.Key())
	}
	message, _ := schema.Message()
	_, isPiece := m.Piece()
	switch {
	case m.Op() == span.OpAlter:
		b = appendAlteration(b, m, schema)
	case m.Op() == span.OpAdd:
		b = strconv.AppendInt(append(b, `,"value":`...), m.Delta(), 10)
	case message != "" || isPiece: // always base64, even if its bytes happen to be valid JSON
		b = appendBase64(b, "value", m.Value())
	case m.Op() == span.OpPut || len(m.Value()) > 0:
		b = appendJSON(b, "value", m.Value())
	}
	if p, ok := m.Partition(); ok {
		b = strconv.AppendUint(append(b, `,"partition":`...), p, 10)
	} else if m.AllPartitions() {
		b = append(b, `,"partition":"all"`...)
	}
	if id := m.SchemaID(); id != 0 {
		b = fmt.Appendf(b, `,"schema":"%016x"`, id)
	}
	return b
}

// AppendRecord appends a line of `logplayer dump`, which Parser reads as a put.
func AppendRecord(b []byte, table string, key, value []byte) []byte {
	b = appendString(append(b, `{"table":`...), table)
	return append(appendJSON(appendKey(b, key), "value", value), "}\n"...)
}

func appendString[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text) // fails only for what is not UTF-8, which it replaces
	return b
}

func appendKey(b, key []byte) []byte {
	if !utf8.Valid(key) {
		return appendBase64(b, "key", key)
	}
	return appendString(append(b, `,"key":`...), key)
}

// appendJSON keeps JSON byte for byte, except that a line break between its tokens becomes a space.
func appendJSON(b []byte, name string, value []byte) []byte {
	if !utf8.Valid(value) || !jsontext.Value(value).IsValid(lenient...) {
		return appendBase64(b, name, value)
	}
	for _, lineBreak := range []string{"\n", "\r"} {
		if bytes.Contains(value, []byte(lineBreak)) {
			value = bytes.ReplaceAll(value, []byte(lineBreak), []byte(" "))
		}
	}
	b = append(append(append(b, `,"`...), name...), `":`...)
	return append(b, value...)
}

func appendBase64(b []byte, name string, data []byte) []byte {
	b = append(append(append(b, `,"`...), name...), `_base64":"`...)
	return append(base64.StdEncoding.AppendEncode(b, data), '"')
}
