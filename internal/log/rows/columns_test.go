package rows

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestASourcesColumnWhoseNameIsTakenGetsANumber(t *testing.T) {
	schemaOf := func(names ...string) span.Schema {
		var columns []span.Column
		for _, name := range names {
			columns = append(columns, span.Column{Name: name, PostgresType: "text"})
		}
		return check.Must(span.NewSchema("t", columns, nil))
	}
	format := check.Must(formatOf(schemaOf("_time", "Code", "code", "a b")))
	check.Equal(t, column.Indexes(format.Fields), map[string]int{"_time_2": 0, "Code_2": 1, "code": 2, "a b": 3})

	_, err := formatOf(schemaOf("_time", "_time_2"))
	check.Error(t, err, `needs the name "_time_2"`)
}

func TestASourcesColumnThatChangedItsTypeIsReadAsOneThatHoldsBoth(t *testing.T) {
	for _, c := range []struct{ types, values, want, rows string }{
		{"integer long", "1 5000000000", "long", `{"c":1} {"c":5000000000}`},
		{"float double", "0.5 0.1", "double", `{"c":0.5} {"c":0.1}`},
		{"decimal(5,2) integer decimal(4,3)", "1.25 2000000000 1.125", "decimal(13,3)", `{"c":"1.25"} {"c":"2000000000"} {"c":"1.125"}`},
		{"decimal(38,0) decimal(3,2)", "7 1.25", "string", `{"c":"7"} {"c":"1.25"}`},
		{"integer uuid date", `7 "a-b" "2026-01-02"`, "string", `{"c":"7"} {"c":"a-b"} {"c":"2026-01-02"}`},
	} {
		var schemas []span.Schema
		var mutations []span.Mutation
		for i, logicalType := range strings.Fields(c.types) {
			schemas = append(schemas, check.Must(span.NewSchema("t", []span.Column{{Name: "c", ID: 1, LogicalType: logicalType}}, nil)))
			mutations = append(mutations, span.Put("t", nil, []byte(`{"c":`+strings.Fields(c.values)[i]+"}")).WithSchema(schemas[i].ID()))
		}
		wanted := check.Must(columnsOf(schemas, span.Selector{}))[len(record.Metadata):][:1]
		check.Equal(t, wanted[0].String(), c.want)

		var rows bytes.Buffer
		chunks := newChunker(wanted, func(chunk []byte) error {
			reader := check.Must(ipc.NewReader(bytes.NewReader(chunk)))
			reader.Next()
			return array.RecordToJSON(reader.RecordBatch(), &rows)
		})
		entry := wire.AppendEntry(nil, 1, 1, 0, check.Must(span.NewTransaction(mutations...)).Bytes())
		for e := range check.Must(span.Decode(span.Position{}, span.NewPosition(1, 1, 1, 0), entry)).WithSchemas(span.Schemas{}.With(schemas...)).Entries() {
			check.OK(t, chunks.add(record.Origin{}, e))
			check.Error(t, newChunker([]column.Field{{Name: "c", Type: column.Type{Kind: column.Short}}}, nil).add(record.Origin{}, e), "cannot become short")
		}
		check.OK(t, chunks.flush())
		check.Equal(t, strings.Fields(rows.String()), strings.Fields(c.rows))
	}
}
