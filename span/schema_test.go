package span_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func schemaOf(table string) span.Schema {
	return check.Must(span.NewSchema(table, []span.Column{{Name: "id", PostgresType: "integer", PostgresModifier: -1}}, []string{"id"}))
}

func TestSchemaIsTheProtobufMessage(t *testing.T) {
	var parsed pb.Schema
	check.OK(t, proto.Unmarshal(schemaOf("t").Bytes(), &parsed))
	check.Equal(t, proto.Equal(&parsed, &pb.Schema{
		Table: "t", Key: []string{"id"}, Columns: []*pb.Column{{Name: "id", PostgresType: "integer", PostgresModifier: -1}},
	}), true)

	_, err := span.NewSchema("t", []span.Column{{Name: "a"}, {Name: "a"}}, nil)
	check.Error(t, err, `column "a" is there twice`)
	_, err = span.NewSchema("t", []span.Column{{Name: "a"}}, []string{"b"})
	check.Error(t, err, `"b"`, "no column")
}

// part returns a span of one entry, which is the part of that number and has a schema of its own.
func part(index uint64, last bool) span.Span {
	schema := schemaOf(fmt.Sprint("t", index))
	var draft span.Draft
	check.Must(0, draft.Add(span.Put("other", nil, nil), span.Put(schema.Table(), nil, nil).WithSchema(schema.ID())))
	to := spantest.At(index)
	s := check.Must(span.Decode(spantest.At(index-1), to, wire.AppendEntry(nil, index, to.Timeline(), 0, draft.Take(uint32(index), last).Bytes())))
	return s.WithSchemas(span.Schemas{}.With(schema))
}

func TestSchemasAndPartsSurviveChainingCuttingAndSelecting(t *testing.T) {
	chained, _ := span.Chain([]span.Span{part(1, false), part(2, false), part(3, true)})
	_, tail := chained.Cut(1)
	var builder span.Builder
	for e := range tail.Entries() {
		for m := range e.Mutations() {
			if m.SchemaID() != 0 {
				builder.Add(e, m)
			}
		}
	}
	selected := builder.Span(tail.From(), tail.To())
	var got []string
	for e := range selected.Entries() {
		for m := range e.Mutations() {
			schema, _ := e.Schema(m)
			number, last := e.Part()
			got = append(got, fmt.Sprint(schema.Table(), " ", number, " ", last))
		}
	}
	check.Equal(t, got, []string{"t2 2 false", "t3 3 true"})
	check.Equal(t, chained.Size(), len(chained.Bytes()))

	var parsed pb.Span
	check.OK(t, proto.Unmarshal(selected.Bytes(), &parsed))
	check.Equal(t, fmt.Sprint(parsed.GetEntries()[1].GetPart(), parsed.GetEntries()[1].GetLastPart()), "3 true")
	check.Equal(t, parsed.GetEntries()[1].GetMutations()[0].GetSchemaId(), schemaOf("t3").ID())
}

func FuzzDecodeSchema(f *testing.F) {
	f.Add(schemaOf("t").Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		if s, err := span.DecodeSchema(b); err == nil {
			again := check.Must(span.NewSchema(s.Table(), s.Columns(), s.Key()))
			check.Equal(t, again.Columns(), s.Columns())
		}
	})
}
