//go:build kafka && postgres

package kafkatarget

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestATableOfMySQLHasThatConnectorsEnvelope(t *testing.T) {
	t.Parallel()
	id := mysqltest.Sample{Type: "bigint unsigned"}.Column("id")
	id.Required = true
	schema := check.Must(span.NewSchema("shop.t", []span.Column{id}, []string{"id"}))
	// part returns a part of one transaction, as the entry with its number for an index.
	part := func(number uint64, ids ...string) span.Span {
		var draft span.Draft
		for _, id := range ids {
			check.OK(t, draft.Add(put("shop.t", id, `{"id":`+id+`}`).WithSchema(schema.ID()).WithOrigin(span.Origin{Database: "shop", Offset: 77})))
		}
		from := span.Position{}
		if number > 1 {
			from = spantest.At(number - 1)
		}
		entries := wire.AppendEntry(nil, number, 1, 0, draft.Take(uint32(number), number == 2).Bytes())
		return check.Must(span.Decode(from, spantest.At(number), entries)).WithSchemas(span.Schemas{}.With(schema))
	}
	target := targetOf("my")
	target.Debezium = true
	s, large := open(t, target), part(2, "18446744073709551615")
	check.OK(t, s.Apply(t.Context(), "main", part(1, "1", "2")))
	rejects(t, s.Apply(t.Context(), "main", large), `column "id" has 18446744073709551615`, "precise_unsigned: true")

	precise := *target
	precise.PreciseUnsigned = true
	check.OK(t, open(t, &precise).Apply(t.Context(), "main", large))
	// A store that has seen no schema writes the truncate of a reseed.
	check.OK(t, open(t, &precise).Empty(t.Context(), "main", span.Move(spantest.At(2), spantest.At(0))))

	records := committed(t, "my")
	check.Equal(t, len(records), 4)
	for i, parts := range [][]string{
		{`"after":{"id":1}`, `"pos":77,"row":0,`}, {`"after":{"id":2}`, `"pos":77,"row":1,`}, {`"after":{"id":"AP//////////"}`, `"pos":77,"row":1048576,`}, {`"op":"t"`},
	} {
		value := string(records[i].Value)
		check.Contains(t, value, append(parts, `"connector":"mysql"`, "io.debezium.connector.mysql.Source", `"db":"shop"`, `"table":"t"`)...)
		check.Equal(t, strings.Contains(value, "postgresql") || strings.Contains(value, "lsn"), false)
	}
}

func TestAZeroDateInAKeyHaltsWithARemedy(t *testing.T) {
	t.Parallel()
	schema := check.Must(span.NewSchema("shop.t", []span.Column{mysqltest.Sample{Type: "date"}.Column("day")}, []string{"day"}))
	target := targetOf("zero")
	target.Debezium = true
	zero := entry(0, put("shop.t", "0000-00-00", `{"day":"0000-00-00"}`).WithSchema(schema.ID())).WithSchemas(span.Schemas{}.With(schema))
	rejects(t, open(t, target).Apply(t.Context(), "main", zero), `column "day" has "0000-00-00"`, "Correct that row")
}
