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
func AppendEntry(b []byte, e span.Entry) []byte {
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
		message, _ := schema.Message()
		b = appendMutation(append(b, separator...), m, message != "")
		separator = ","
	}
	return append(b, "]}\n"...)
}

func appendMutation(b []byte, m span.Mutation, protobuf bool) []byte {
	b = appendString(append(b, `{"table":`...), m.Table())
	b = appendString(append(b, `,"op":`...), m.Op().String())
	if m.Key() != nil {
		b = appendKey(b, m.Key())
	}
	switch {
	case m.Op() == span.OpAdd:
		b = strconv.AppendInt(append(b, `,"value":`...), m.Delta(), 10)
	case protobuf: // always base64, even if its bytes happen to be valid JSON
		b = appendBase64(b, "value", m.Value())
	case m.Op() == span.OpPut || len(m.Value()) > 0:
		b = appendValue(b, m.Value())
	}
	if p, ok := m.Partition(); ok {
		b = strconv.AppendUint(append(b, `,"partition":`...), p, 10)
	} else if m.AllPartitions() {
		b = append(b, `,"partition":"all"`...)
	}
	if id := m.SchemaID(); id != 0 {
		b = fmt.Appendf(b, `,"schema":"%016x"`, id)
	}
	return append(b, '}')
}

// AppendRecord appends a line of `logplayer dump`, which Parser reads as a put.
func AppendRecord(b []byte, table string, key, value []byte) []byte {
	b = appendString(append(b, `{"table":`...), table)
	return append(appendValue(appendKey(b, key), value), "}\n"...)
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

// appendValue keeps JSON byte for byte, except that a line break between its tokens becomes a space.
func appendValue(b, value []byte) []byte {
	if !utf8.Valid(value) || !jsontext.Value(value).IsValid(lenient...) {
		return appendBase64(b, "value", value)
	}
	for _, lineBreak := range []string{"\n", "\r"} {
		if bytes.Contains(value, []byte(lineBreak)) {
			value = bytes.ReplaceAll(value, []byte(lineBreak), []byte(" "))
		}
	}
	return append(append(b, `,"value":`...), value...)
}

func appendBase64(b []byte, name string, data []byte) []byte {
	b = append(append(append(b, `,"`...), name...), `_base64":"`...)
	return append(base64.StdEncoding.AppendEncode(b, data), '"')
}
