package jsonl_test

import (
	"encoding/json"
	"testing"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/describe"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// printed returns the one mutation of an entry, as a function prints it.
func printed(t *testing.T, appendEntry func([]byte, span.Entry) []byte, m span.Mutation, schema span.Schema) string {
	var draft span.Draft
	check.OK(t, draft.Add(m))
	s := check.Must(span.Decode(spantest.At(1), spantest.At(2), wire.AppendEntry(nil, 2, 1, 0, draft.Take(0, false).Bytes())))
	var line struct{ Mutations []json.RawMessage }
	for e := range s.WithSchemas(span.Schemas{}.With(schema)).Entries() {
		check.OK(t, json.Unmarshal(appendEntry(nil, e), &line))
	}
	return string(line.Mutations[0])
}

func TestExtendedMutationsAreShown(t *testing.T) {
	before := check.Must(span.NewSchema("old", []span.Column{
		{Name: "a", ID: 1, LogicalType: "integer"}, {Name: "b", ID: 2, LogicalType: "string"}, {Name: "e", ID: 3, LogicalType: "enum"},
	}, nil))
	after := check.Must(span.NewSchema("t", []span.Column{
		{Name: "c", ID: 1, LogicalType: "long", Required: true}, {Name: "e", ID: 3, LogicalType: "enum"}, {Name: "b", ID: 4, LogicalType: "date"},
	}, []string{"c"}))
	change := span.Alter(after, span.Alteration{Before: before, Defaults: []byte(`{"b":"2026-01-31"}`), Relabels: []span.Relabel{{Column: "e", From: "x", To: "y"}}})
	put := span.Put("t", []byte("k"), []byte(`{"c":123}`))
	for _, c := range []struct {
		mutation     span.Mutation
		detail, want string
	}{
		{change, "change", `"alter":{"kind":"change","changes":["rename the table from old","rename a to c","retype c from integer to long","require c",` +
			`"add b date","drop b","relabel x to y in e","make the key (c)"],"defaults":{"b":"2026-01-31"}},`},
		{span.Alter(after, span.Alteration{Kind: span.BeginCopy, Partitions: []uint32{4, 5}, Replaced: true}), "begin copy",
			`"alter":{"kind":"begin copy","partitions":[4,5],"replaced":true},`},
		{change.WithValue([]byte{0xff}), "unreadable", `"op":"alter","value_base64":"/w==",`},
		{put.AsCopied(span.AskedCopy), "copied", `"value":{"c":123},"copy":"asked","copied":true}`},
		{put.AsPartial().InCopy(span.RepairCopy), "during a copy, partial", `"copy":"repair","partial":true}`},
		{span.Delete("t", []byte("k")).AsReplaced(), "", `"key":"k","replaced":true}`},
		{put.AsPiece(span.Piece{Offset: 5}, 2), "piece at 5", `"value_base64":"MTI=","piece":{"offset":5,"last":false}}`},
		{put.AsPiece(span.Piece{Offset: 8, Last: true, Optional: true}, 1), "last piece at 8", `"piece":{"offset":8,"last":true,"optional":true}}`},
	} {
		check.Contains(t, printed(t, jsonl.AppendExtendedEntry, c.mutation, after), c.want)
		check.Equal(t, describe.Detail(c.mutation), c.detail)
	}

	// A plain reader's copy can be appended to another log, and a partial put cannot pass for a whole row.
	var parser jsonl.Parser
	check.Must(parser.Parse([]byte(printed(t, jsonl.AppendEntry, put.AsCopied(span.AskedCopy), after))))
	_, err := parser.Parse([]byte(printed(t, jsonl.AppendExtendedEntry, put.AsPartial(), after)))
	check.Error(t, err, `unknown field "partial"`)
}
