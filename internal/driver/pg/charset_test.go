//go:build postgres

package pg_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

// Every single-byte encoding is either converted here, with the same result wherever the server has one, or has no byte that can fail.
func TestCharsetsAgreeWithTheServer(t *testing.T) {
	const lastServerEncoding = 34
	rows := pgtest.SQL(t, pgtest.Start(t).URL("postgres"), fmt.Sprintf(`
		CREATE FUNCTION converted(b int, encoding name) RETURNS text LANGUAGE plpgsql AS $$BEGIN
			RETURN encode(convert(set_byte('x', 0, b), encoding, 'UTF8'), 'hex'); EXCEPTION WHEN data_exception THEN RETURN 'none'; END$$;
		SELECT name, b, converted(b, name) FROM generate_series(1, %d) e, pg_encoding_to_char(e) name, generate_series(128, 255) b
		WHERE pg_encoding_max_length(e) = 1`, lastServerEncoding))
	compared := 0
	for row := range strings.Lines(strings.ReplaceAll(rows, "|", " ")) {
		var charset pg.Charset
		var b byte
		var want string
		check.Must(fmt.Sscan(row, &charset, &b, &want))
		decoded, _ := charset.Decode([]byte{b})
		if got := fmt.Sprintf("%x", decoded); charset.Raw() && want != "none" && got != want || !charset.Raw() && want == "none" {
			t.Errorf("byte %x of %s is %s here, and %s to the server", b, charset, got, want)
		}
		compared++
	}
	check.Equal(t, compared > 20*128, true)
}
