package pg_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func FuzzName(f *testing.F) {
	f.Add("public", "orders")
	f.Add(`a.b`, `"`)
	f.Fuzz(func(t *testing.T, schema, table string) {
		name := pg.Name{Schema: schema, Table: table}
		if parsed, err := pg.ParseName(name.String()); err == nil {
			check.Equal(t, parsed, name)
		}
	})
}

func FuzzTextComesBackFromItsRow(f *testing.F) {
	f.Add("a\"\\\n\u2028")
	encoder := pg.NewEncoder(check.Must(span.NewSchema("t", []span.Column{{Name: "v", PostgresType: "text"}}, nil)))
	f.Fuzz(func(t *testing.T, text string) {
		var row struct{ V string }
		check.OK(t, json.Unmarshal(encoder.AppendRow(nil, pg.Row{append([]byte{}, text...)}), &row))
		check.Equal(t, row.V == text, utf8.ValidString(text))
	})
}

func TestAnyCharacterAnywhereInATextIsQuotedAsJSONNeeds(t *testing.T) {
	encoder := pg.NewEncoder(check.Must(span.NewSchema("t", []span.Column{{Name: "c", PostgresType: "text"}}, nil)))
	for r := range rune(300) {
		for place := range 20 {
			text := strings.Repeat("a", place) + string(r) + strings.Repeat("z", 19-place)
			var row struct{ C string }
			check.OK(t, json.Unmarshal(encoder.AppendRow(nil, pg.Row{[]byte(text)}), &row))
			check.Equal(t, row.C, text)
		}
	}
}
