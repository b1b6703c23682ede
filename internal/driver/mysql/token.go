package mysql

import (
	"strings"
)

// A Token is a word, a quoted name, a string or a single sign of a statement.
type Token struct {
	Kind TokenKind
	// Text has no quotes or escapes.
	Text string
}

// A TokenKind says how a token was written.
type TokenKind uint8

// The kinds. A number is a Word, and has its decimal point.
const (
	End TokenKind = iota
	Word
	QuotedName
	String
	Sign
)

// Is reports whether a token is one of some keywords or signs.
func (t Token) Is(words ...string) bool {
	for _, word := range words {
		if (t.Kind == Word || t.Kind == Sign) && strings.EqualFold(t.Text, word) {
			return true
		}
	}
	return false
}

// A Syntax has the parts of sql_mode that change how a statement is read.
type Syntax struct{ ANSIQuotes, NoBackslashEscapes bool }

// Tokens cuts up a statement, as far as a limit. It reads what is in a comment such as /*!80000 … */, which the server runs.
func (s Syntax) Tokens(text string, most int) (tokens []Token) {
	for len(text) > 0 && len(tokens) < most {
		var t Token
		t, text = s.next(text)
		if t.Kind != End {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// next returns the zero Token for a space or a comment.
func (s Syntax) next(text string) (_ Token, rest string) {
	switch c := text[0]; {
	case c <= ' ':
		return Token{}, text[1:]
	case strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!"):
		_, rest, _ = strings.Cut(text, "!")
		return Token{}, strings.TrimLeft(rest, "0123456789")
	case strings.HasPrefix(text, "*/"):
		return Token{}, text[2:]
	case strings.HasPrefix(text, "/*"):
		_, rest, _ = strings.Cut(text[2:], "*/")
		return Token{}, rest
	case c == '#' || strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' '):
		_, rest, _ = strings.Cut(text, "\n")
		return Token{}, rest
	case c == '`' || c == '"' && s.ANSIQuotes:
		return quoted(QuotedName, text, false)
	case c == '\'' || c == '"':
		return quoted(String, text, !s.NoBackslashEscapes)
	case !isWordByte(c):
		return Token{Sign, text[:1]}, text[1:]
	}
	n, isNumber := 0, true
	for ; n < len(text) && (isWordByte(text[n]) || isNumber && text[n] == '.'); n++ {
		isNumber = isNumber && '0' <= text[n] && text[n] <= '9'
	}
	return Token{Word, text[:n]}, text[n:]
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func quoted(kind TokenKind, text string, hasEscapes bool) (_ Token, rest string) {
	var plain strings.Builder
	for i, quote := 1, text[0]; i < len(text); i++ {
		c, hasNext := text[i], i+1 < len(text)
		switch {
		case c == quote && (!hasNext || text[i+1] != quote):
			return Token{kind, plain.String()}, text[i+1:]
		case c == '\\' && hasEscapes && hasNext && escapes[text[i+1]] != "":
			i++
			plain.WriteString(escapes[text[i]])
		case c == quote, c == '\\' && hasEscapes && hasNext:
			i++
			plain.WriteByte(text[i])
		default:
			plain.WriteByte(c)
		}
	}
	return Token{kind, plain.String()}, ""
}
