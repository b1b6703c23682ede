package jsonl_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func lines(r io.Reader) (all []string, err error) {
	for lines := jsonl.NewLines(r); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, string(line))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []string{`{"a":"Zürich 🚀"}`, `{"b":2}`}
	clean := strings.Join(want, "\n") + "\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		return check.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf))
	}
	for _, text := range []string{
		clean, crlf, "\uFEFF" + clean, utf16(unicode.LittleEndian), utf16(unicode.BigEndian),
		strings.TrimSpace(clean), want[0] + "\n\uFEFF" + want[1],
		"\n \t\r\n" + strings.ReplaceAll(clean, "\n", " \n\n"),
	} {
		check.Equal(t, check.Must(lines(iotest.OneByteReader(strings.NewReader(text)))), want)
	}
}

type endless struct{}

func (endless) Read(b []byte) (int, error) { return copy(b, bytes.Repeat([]byte("x"), len(b))), nil }

func TestEndlessLineAndBrokenReadAreErrors(t *testing.T) {
	_, err := lines(endless{})
	check.Error(t, err, "limit is 16 MiB")
	got, err := lines(io.MultiReader(strings.NewReader("{}\n{}"), iotest.ErrReader(io.ErrClosedPipe)))
	check.Equal(t, err, io.ErrClosedPipe)
	check.Equal(t, got, []string{"{}"})
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestMutations(t *testing.T) {
	b := func(s string) []byte { return []byte(s) }
	const odd = `{ "n": 12345678901234567890.10e0, "n": "\u00fc\ud800<" }`
	for line, want := range map[string][]span.Mutation{
		`{"table":"t","key":"k","value":` + odd + `}`:                {span.Put("t", b("k"), b(odd))},
		`{"value":null,"key":12345678901234567890,"table":"\u0074"}`: {span.Put("t", b("12345678901234567890"), b("null"))},
		`{"table":"t","key":"","value":1,"partition":"all"}`:         {span.Put("t", b(""), b("1")).InAllPartitions()},
		`{"table":"t","value":` + nested(1000) + `}`:                 {span.Put("t", nil, b(nested(1000)))},
		`{"table":"t","key_base64":"/w==","value_base64":""}`:        {span.Put("t", b("\xff"), b(""))},
		`[{"table":"t","op":"add","key":"k","value":-5,"partition":1},{"table":"t","op":"delete","key":"k"},{"table":"t","op":"truncate"}]`: {
			span.Add("t", b("k"), -5).InPartition(1), span.Delete("t", b("k")), span.Truncate("t"),
		},
		`[]`: nil,
	} {
		check.Equal(t, check.Must(new(jsonl.Parser).Parse(b(line))), want)
	}
	record := `{"inner":{"id":1},"id":9007199254740993}`
	check.Equal(t, check.Must((&jsonl.Parser{Table: "t", Key: "id"}).Record(b(record))), []span.Mutation{span.Put("t", b("9007199254740993"), b(record))})
}

func TestBadLines(t *testing.T) {
	refused := func(parse func([]byte) ([]span.Mutation, error), cases map[string]string) {
		for line, want := range cases {
			_, err := parse([]byte(line))
			check.Error(t, err, want)
		}
	}
	refused(new(jsonl.Parser).Parse, map[string]string{
		"table,key,value":                            "not CSV",
		"{":                                          "pretty-printed",
		`{"table":"t",}`:                             "bad JSON at byte 14",
		`{} {}`:                                      "follows the JSON value",
		"{\"table\":\"Z\xfcrich\"}":                  "not UTF-8",
		`{"id":1}`:                                   `unknown field "id"`,
		`{"key":"k","value":1}`:                      `"table" is missing`,
		`{"table":"t","key":"k"}`:                    `"value" is missing`,
		`{"table":"t","key":"a","key":"b"}`:          "given twice",
		`{"table":"t","key":null}`:                   "string or a number",
		`{"table":"t","key":"\ud800"}`:               "not a character",
		`{"table":7}`:                                "must be a string",
		`{"table":"t","op":"PUT"}`:                   "unknown op",
		`{"table":"t","value":1,"partition":-1}`:     "whole number",
		`[{"table":"t","value":1},2]`:                "mutation 2: expected an object",
		`{"table":"t","value":` + nested(1001) + `}`: "limit of 1000",
		nested(1 << 20):                              "limit of 1000",
	})
	refused((&jsonl.Parser{Table: "t", Key: "id"}).Record, map[string]string{
		`{"name":"x"}`:                      `no field "id"`,
		`{"id":1,"id":2}`:                   "twice",
		`{"id":[1]}`:                        "string or a number",
		`{"id":1,"x":` + nested(1000) + `}`: "limit of 1000",
	})
}

// What `read` prints of a line is JSON to another parser, and `append` takes it back unchanged.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`[{"table":"t","key":1,"value":{"a":[1.0]},"partition":"all"},{"table":"\u001b","op":"add","key_base64":"/w==","value":5}]`))
	f.Add([]byte(`{"table":"t","value_base64":"AAE="}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if len(line) == 0 {
			return
		}
		_, _ = (&jsonl.Parser{Table: "t", Key: "key"}).Record(line) // it must not panic
		mutations, err := new(jsonl.Parser).Parse(line)
		if err != nil {
			return
		}
		check.Equal(t, json.Valid(line), true)
		if _, err := span.NewTransaction(mutations...); err != nil {
			return
		}
		once := reprint(t, mutations)
		twice := reprint(t, check.Must(new(jsonl.Parser).Parse(once)))
		check.Equal(t, reprint(t, check.Must(new(jsonl.Parser).Parse(twice))), twice)
		if !bytes.Contains(line, []byte("value_base64")) { // which may hold JSON with spaces around it
			check.Equal(t, string(twice), string(once))
		}
	})
}

func reprint(t *testing.T, mutations []span.Mutation) []byte {
	var printed struct{ Mutations json.RawMessage }
	for e := range spantest.Of(0, mutations).Entries() {
		check.OK(t, json.Unmarshal(jsonl.AppendEntry(nil, e), &printed))
	}
	return printed.Mutations
}

func TestRecordsStayOneLineOfJSON(t *testing.T) {
	for want, r := range map[string][2]string{
		`{"table":"t","key":"\u001b[2J","value":{ "a": 1.0 }}`:    {"\x1b[2J", "{\n\"a\": 1.0\n}"},
		`{"table":"t","key_base64":"/w==","value_base64":"aGk="}`: {"\xff", "hi"},
	} {
		check.Equal(t, string(jsonl.AppendRecord(nil, "t", []byte(r[0]), []byte(r[1]))), want+"\n")
	}
}
