package otlp

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// An application's strings can have any bytes, but PostgreSQL holds no NUL, and no store holds text that is not UTF-8.
// Such a byte becomes the mark and two hex digits. So that this can be undone, the bytes of a mark which has two such
// digits after it already are escaped too.
const (
	mark      = "\uFFFD"
	hexDigits = "0123456789ABCDEF"
)

// needsEscapes may also report true for a text that escapeText leaves as it is.
func needsEscapes(text []byte) bool {
	return bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) || bytes.Contains(text, []byte(mark))
}

func escapeText(text []byte) []byte {
	escaped := make([]byte, 0, len(text)+16)
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		char, rest := text[:size], text[size:]
		if r == 0 || r == utf8.RuneError && (size == 1 || startsWithHexByte(rest)) {
			for _, b := range char {
				escaped = append(append(escaped, mark...), hexDigits[b>>4], hexDigits[b&0xf])
			}
		} else {
			escaped = append(escaped, char...)
		}
		text = rest
	}
	return escaped
}

func startsWithHexByte(text []byte) bool {
	return len(text) >= 2 && strings.IndexByte(hexDigits, text[0]) >= 0 && strings.IndexByte(hexDigits, text[1]) >= 0
}
