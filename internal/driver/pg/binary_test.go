//go:build postgres

package pg_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

// The server reads each spelling both ways. Every change of one character to a valid value is tried too.
func TestBinaryFormIsWhatTheServerMakesOfTheText(t *testing.T) {
	conn := check.Must(pgconn.Connect(t.Context(), pgtest.Start(t, "fsync = off").URL("postgres")))
	defer conn.Close(t.Context())
	values := map[string][]string{
		"text": {"", "é\t\\"}, "character varying": {"a "}, "bpchar": {"a "}, "json": {`{"a": 1}`}, "jsonb": {`{"a": 1.0}`}, "boolean": {"t", "f"},
		"smallint": {"-32768", "32767"}, "integer": {"-2147483648", "0"}, "bigint": {"9223372036854775807", "-1"},
		"real": {"0", "3.4028235e+38", "1e-45", "0.1"}, "double precision": {"0.30000000000000004", "-5e-324"},
		"numeric": {"0", "0.00", "-0.00001", "1234", "12345.67890", "-99990000.0001"},
		"bytea":   {`\x`, `\x00ff`}, "uuid": {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, "date": {"2024-02-29", "0001-01-01", "1999-12-31"},
		"timestamp without time zone": {"1969-12-31 23:59:59.999999", "2000-01-01 00:00:00"},
		"timestamp with time zone":    {"9999-10-30 14:05:50.12+00"},
	}
	check.Equal(t, slices.Sorted(maps.Keys(values)), slices.Sorted(maps.Keys(pg.BinaryEncoders)))
	for typ, texts := range values {
		read := func(value []byte, format int16) string {
			result := conn.ExecParams(t.Context(), "SELECT $1::"+typ, [][]byte{value}, nil, []int16{format}, nil).Read()
			if result.Err != nil {
				return "refused"
			}
			return string(result.Rows[0][0])
		}
		for _, valid := range texts {
			_, ok := pg.BinaryEncoders[typ](nil, []byte(valid))
			check.Equal(t, fmt.Sprint(valid, ok), valid+"true")
			for _, text := range neighbours(valid) {
				encoded, ok := pg.BinaryEncoders[typ]([]byte{}, []byte(text))
				if ok && read(encoded, 1) != read([]byte(text), 0) {
					t.Errorf("%s %q is %s as text, and %s in binary", typ, text, read([]byte(text), 0), read(encoded, 1))
				}
			}
		}
	}
}

func neighbours(text string) []string {
	all := []string{text, "", "NaN", "Infinity", "inf", "0x1p3", text + " BC", text + "0"}
	for i := range len(text) {
		for _, c := range []string{"", "0", "2", "6", "9", "-", "+", ".", " ", "e", "_"} {
			all = append(all, text[:i]+c+text[i+1:])
		}
	}
	return all
}
