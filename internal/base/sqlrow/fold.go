package sqlrow

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// AppendFolded appends text without what collations commonly ignore: case, accents and spaces at its end. Rows are placed
// by it, so it must not change. docs/mysql.md has it for applications.
func AppendFolded(out, text []byte) []byte {
	text = bytes.TrimRight(text, " ")
	if slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return append(out, bytes.Map(unlessMark, cases.Fold().Bytes(norm.NFKD.Bytes(text)))...)
	}
	for _, b := range text {
		out = append(out, byte(unicode.ToLower(rune(b))))
	}
	return out
}

func unlessMark(r rune) rune {
	if unicode.Is(unicode.Mn, r) {
		return -1
	}
	return r
}
