package sqlrow_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func FuzzName(f *testing.F) {
	f.Add("public", "orders")
	f.Add(`a.b`, `"`)
	f.Fuzz(func(t *testing.T, schema, table string) {
		name := sqlrow.Name{Schema: schema, Table: table}
		if parsed, err := sqlrow.ParseName(name.String(), "public", 63); err == nil {
			check.Equal(t, parsed, name)
		}
	})
}

func FuzzTextComesBackFromItsRow(f *testing.F) {
	f.Add("a\"\\\n\u2028")
	encoder := sqlrow.NewEncoder(check.Must(span.NewSchema("t", []span.Column{{Name: "v", PostgresType: "text"}}, nil)))
	f.Fuzz(func(t *testing.T, text string) {
		var row struct{ V string }
		check.OK(t, json.Unmarshal(encoder.AppendRow(nil, sqlrow.Row{append([]byte{}, text...)}), &row))
		check.Equal(t, row.V == text, utf8.ValidString(text))
	})
}

func TestAnyCharacterAnywhereInATextIsQuotedAsJSONNeeds(t *testing.T) {
	encoder := sqlrow.NewEncoder(check.Must(span.NewSchema("t", []span.Column{{Name: "c", PostgresType: "text"}}, nil)))
	for r := range rune(300) {
		for place := range 20 {
			text := strings.Repeat("a", place) + string(r) + strings.Repeat("z", 19-place)
			var row struct{ C string }
			check.OK(t, json.Unmarshal(encoder.AppendRow(nil, sqlrow.Row{[]byte(text)}), &row))
			check.Equal(t, row.C, text)
		}
	}
}

func TestFolding(t *testing.T) {
	for text, want := range map[string]string{"42": "42", " Acme  ": " acme", "STRÄßE ": "strasse", "ｶﬁİ": "カfii", "Σς": "σσ", "søn😀": "søn😀"} {
		check.Equal(t, string(sqlrow.AppendFolded(nil, []byte(text))), want)
	}
}
