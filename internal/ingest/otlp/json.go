package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// objectBytes is the estimated memory of the message that a JSON object stands for.
const objectBytes = 160

// idMembers are where OTLP's JSON has hex, and protobuf's has base64. No member is named by a user: attributes are lists.
var idMembers = map[string]bool{"traceId": true, "spanId": true, "parentSpanId": true, "trace_id": true, "span_id": true, "parent_span_id": true}

// prepareJSON turns OTLP's JSON into protobuf's, with its strings escaped. It changes nothing else.
func (b *budget) prepareJSON(body []byte) (rewritten []byte, _ error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var text []byte
	copied, isID := 0, false
	for {
		var quoted jsontext.Value
		var err error
		cost := 8
		switch tokens.PeekKind() {
		case '"':
			quoted, err = tokens.ReadValue()
		case '{':
			cost = objectBytes
			fallthrough
		default:
			_, err = tokens.ReadToken()
		}
		switch {
		case err == io.EOF && rewritten == nil: //nolint:errorlint // a wrapped one is of a body that is cut off
			return body, nil
		case err == io.EOF: //nolint:errorlint // likewise
			return append(rewritten, body[copied:]...), nil
		case err != nil:
			return nil, withoutPointer(err)
		case tokens.StackDepth() > maxNesting:
			return nil, errTooDeep
		}
		var replacement []byte
		text = appendUnquoted(text[:0], quoted)
		switch {
		case quoted == nil:
		case isID:
			id, err := hex.AppendDecode(nil, text)
			if err != nil {
				return nil, fmt.Errorf("the id %.40q is not in hex", text)
			}
			replacement = base64.StdEncoding.AppendEncode(nil, id)
		case needsEscapes(text):
			replacement = escapeText(text)
		}
		if replacement != nil {
			end := int(tokens.InputOffset())
			rewritten, _ = jsontext.AppendQuote(append(rewritten, body[copied:end-len(quoted)]...), replacement) // it is UTF-8
			copied = end
		}
		if err := b.spend(cost + 2*len(replacement)); err != nil {
			return nil, err
		}
		within, count := tokens.StackIndex(tokens.StackDepth())
		isID = within == '{' && count%2 == 1 && idMembers[string(text)]
	}
}

// withoutPointer leaves out the path to a syntax error, which may be longer than all that an answer shows.
func withoutPointer(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset+1)
	}
	return err
}

// appendUnquoted appends the text of a well-formed JSON string, or nothing for nil. The library would replace what is
// not Unicode. This keeps such bytes, and gives half of a surrogate pair, as in a JavaScript string that was cut
// short, the three bytes that it would have in UTF-8.
func appendUnquoted(text, quoted []byte) []byte {
	if quoted == nil {
		return text
	}
	for rest := quoted[1 : len(quoted)-1]; ; {
		plain, escaped, hasEscape := bytes.Cut(rest, []byte(`\`))
		text = append(text, plain...)
		if !hasEscape {
			return text
		}
		if escaped[0] != 'u' {
			text, rest = append(text, "\"\\/\b\f\n\r\t"[bytes.IndexByte([]byte(`"\/bfnrt`), escaped[0])]), escaped[1:]
			continue
		}
		r := parseRune(escaped[1:5])
		rest = escaped[5:]
		if bytes.HasPrefix(rest, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, parseRune(rest[2:6])); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			text = append(text, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
}

func parseRune(digits []byte) rune {
	n, _ := strconv.ParseUint(string(digits), 16, 16) // the decoder has checked them
	return rune(n)
}
