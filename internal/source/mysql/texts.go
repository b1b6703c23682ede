package mysql

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// texts converts text to UTF-8, and tells which text is equal under a collation. It asks the server once about each
// character, so it agrees with that in every character set. It is safe for concurrent use.
type texts struct {
	readers *pool

	mu sync.RWMutex
	// known has the answers for each character set and collation, by the character's bytes.
	known map[string]map[string][]byte
}

func newTexts(readers *pool) *texts {
	return &texts{readers: readers, known: map[string]map[string][]byte{}}
}

// maxAsked bounds the characters of one query, and maxKnown those of one character set or collation.
const maxAsked, maxKnown = 500, 200_000

// appendEach appends the answer for each character of a text, which size cuts off its start. The expression asks for one.
func (t *texts) appendEach(ctx context.Context, out, text []byte, subject string, size func([]byte) int, expression func(character string) string) (_ []byte, hasEmpty bool, err error) {
	for {
		var unknown []string
		t.mu.RLock()
		known := t.known[subject]
		for rest := text; len(rest) > 0 && len(unknown) < maxAsked; {
			n := min(size(rest), len(rest))
			answer, isKnown := known[string(rest[:n])]
			if !isKnown && !slices.Contains(unknown, string(rest[:n])) {
				unknown = append(unknown, string(rest[:n]))
			}
			rest = rest[n:]
			if unknown == nil {
				out, text, hasEmpty = append(out, answer...), rest, hasEmpty || len(answer) == 0
			}
		}
		t.mu.RUnlock()
		if unknown == nil {
			return out, hasEmpty, nil
		}
		if err := t.ask(ctx, subject, unknown, expression); err != nil {
			return out, false, err
		}
	}
}

func (t *texts) ask(ctx context.Context, subject string, characters []string, expression func(string) string) error {
	var selected []string
	for _, character := range characters {
		selected = append(selected, "HEX("+expression(character)+")")
	}
	return t.readers.with(ctx, func(c *server) error {
		row, err := c.Row(ctx, "SELECT "+strings.Join(selected, ", "))
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.known[subject] == nil || len(t.known[subject]) > maxKnown {
			t.known[subject] = map[string][]byte{}
		}
		for i, answer := range row {
			t.known[subject][characters[i]], _ = hex.DecodeString(answer) // the server has spelled it
		}
		return err
	})
}

func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}

func isUTF8(charset string) bool { return strings.HasPrefix(charset, "utf8") }

var errNotText = fmt.Errorf("%w: it has bytes that are no text in their column's character set", connector.ErrUnfit)

// appendUTF8 appends text that is in another character set.
func (t *texts) appendUTF8(ctx context.Context, out, text []byte, charset string) ([]byte, error) {
	size := characterSizes[charset]
	if size == nil {
		size = func([]byte) int { return 1 }
	}
	out, hasEmpty, err := t.appendEach(ctx, out, text, charset, size, func(character string) string {
		converted := fmt.Sprintf("CONVERT(CONVERT(x'%x' USING %s) USING utf8mb4)", character, driver.Quote(charset))
		if strings.Trim(character, "\x00") == "?" {
			return converted
		}
		return "NULLIF(CAST(" + converted + " AS BINARY), x'3f')" // which is what the server makes of one that Unicode lacks
	})
	if hasEmpty {
		return out, errNotText
	}
	return out, err
}

func twoFrom(first byte) func([]byte) int {
	return func(b []byte) int { return 1 + count(b[0] >= first) }
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func shiftJISSize(b []byte) int {
	return 1 + count(0x81 <= b[0] && b[0] <= 0x9f || 0xe0 <= b[0] && b[0] <= 0xfc)
}
func eucJPSize(b []byte) int { return 1 + count(b[0] >= 0x80) + count(b[0] == 0x8f) }

// characterSizes has the character sets with more than one byte for a character.
var characterSizes = map[string]func([]byte) int{
	"big5": twoFrom(0xa1), "gb2312": twoFrom(0xa1), "gbk": twoFrom(0x81), "euckr": twoFrom(0x81),
	"sjis": shiftJISSize, "cp932": shiftJISSize, "ujis": eucJPSize, "eucjpms": eucJPSize,
	"gb18030": func(b []byte) int { return 1 + count(b[0] >= 0x81)*(1+2*count(len(b) > 1 && b[1] <= '9')) },
	"ucs2":    func([]byte) int { return 2 },
	"utf16":   func(b []byte) int { return 2 + 2*count(b[0]&0xfc == 0xd8) },
	"utf16le": func(b []byte) int { return 2 + 2*count(len(b) > 1 && b[1]&0xfc == 0xd8) },
	"utf32":   func([]byte) int { return 4 },
}

func runeSize(b []byte) int {
	_, size := utf8.DecodeRune(b)
	return size
}

// A collated is a column whose text compares under a collation, or with "" any other.
type collated struct {
	place     int
	collation string
}

// appendWeights appends the same bytes for rows whose columns are equal. None of those may be NULL. A collation that
// weighs some letters in pairs, as Czech does ch, may be told apart where it is not.
func (t *texts) appendWeights(ctx context.Context, out []byte, row sqlrow.Row, columns []collated) (_ []byte, err error) {
	for i, c := range columns {
		if i > 0 {
			out = append(out, 0, 0, 0)
		}
		text := row[c.place]
		if c.collation != "" && !strings.Contains(c.collation, "_0900_") && !strings.Contains(c.collation, "_nopad_") {
			text = bytes.TrimRight(text, " ")
		}
		if c.collation == "" || strings.HasSuffix(c.collation, "_bin") {
			out = append(out, text...)
			continue
		}
		out, _, err = t.appendEach(ctx, out, text, c.collation, runeSize, func(character string) string {
			return "WEIGHT_STRING(" + inCollation(character, c.collation) + ")"
		})
		if err != nil {
			break
		}
	}
	return out, err
}

// inCollation returns text for a statement, which then compares as a column's does.
func inCollation(text, collation string) string {
	return "CONVERT(" + driver.Literal(text) + " USING " + driver.Quote(charsetOf(collation)) + ") COLLATE " + driver.Quote(collation)
}
