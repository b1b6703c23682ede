package pg

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding/charmap"

	"github.com/logplayer/logplayer/span"
)

// A Charset is a database's encoding. Some can store bytes that are no character, and the server ends
// a whole stream or query when it fails to convert one. Their rows are read raw and converted here, so
// that only the one row is lost.
type Charset string

const sqlASCII Charset = "SQL_ASCII"

var codePages = map[Charset]*charmap.Charmap{
	"WIN874": charmap.Windows874, "WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252,
	"WIN1253": charmap.Windows1253, "WIN1254": charmap.Windows1254, "WIN1255": charmap.Windows1255, "WIN1257": charmap.Windows1257,
	"WIN1258": charmap.Windows1258,
	"LATIN3":  charmap.ISO8859_3, "ISO_8859_6": charmap.ISO8859_6, "ISO_8859_7": charmap.ISO8859_7, "ISO_8859_8": charmap.ISO8859_8,
}

// CharsetOf returns that of a connection's database.
func CharsetOf(conn *pgconn.PgConn) Charset { return Charset(conn.ParameterStatus("server_encoding")) }

// Raw reports whether rows are to be read in the charset itself.
func (c Charset) Raw() bool { return c != "UTF8" && (c == sqlASCII || codePages[c] != nil) }

// MayFail reports whether the server may fail to convert a row. The mappings of these multi-byte encodings
// differ between libraries, so the conversion is left to it.
func (c Charset) MayFail() bool { return strings.HasPrefix(string(c), "EUC_") }

// Setting returns the statement after which a session sends raw text.
func (c Charset) Setting() string { return "SET client_encoding = " + Literal(string(c)) }

// Decode returns as UTF-8 a text that the server has sent, and reports whether all of it is characters.
func (c Charset) Decode(text []byte) (decoded []byte, ok bool) {
	page := codePages[c]
	if page == nil || len(text) == 0 {
		return text, c != sqlASCII || utf8.Valid(text)
	}
	ok, hasControls := true, !strings.HasPrefix(string(c), "WIN")
	for _, b := range text {
		r := page.DecodeByte(b)
		if hasControls && b < 0xa0 { // the library leaves out ISO 8859's second set of them
			r = rune(b)
		}
		decoded, ok = utf8.AppendRune(decoded, r), ok && r != utf8.RuneError
	}
	return decoded, ok
}

// DecodeRow replaces each value of a row, and returns an error if one is not text.
func (c Charset) DecodeRow(row Row, columns []span.Column) (flaw error) {
	if !c.Raw() {
		return nil
	}
	for i := range row {
		decoded, ok := c.Decode(row[i])
		if !ok && flaw == nil {
			flaw = fmt.Errorf("column %q has bytes that cannot be converted from %s to UTF-8", columns[i].Name, c)
		}
		row[i] = decoded
	}
	return flaw
}
