package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
)

// An Object is one record of the input, or the text that stands where one should.
type Object struct {
	// Text is valid until the next is read.
	Text []byte
	// Line is where it starts, counted from 1.
	Line int
	// Malformed says why Text is not a JSON object, and is nil if it is one.
	Malformed error
}

// Objects reads JSON objects that are on lines, pretty-printed, back to back or in arrays. It returns each as soon as
// its last byte has arrived, and holds no more than one in memory.
type Objects struct {
	source io.Reader
	err    error // what ended the source
	buffer []byte
	unread []byte // the end of buffer
	line   int    // of unread[0]
	column int

	inArray bool
	// mayLackBracket means that malformed text may have held the end of the array.
	mayLackBracket bool
	afterValue     bool
	// lastWasOneLine makes it likely that the input is JSON Lines.
	lastWasOneLine bool
	// The bytes that have been consumed, and those that were decoded in vain as part of something malformed.
	consumed, wasted int

	decoder   jsontext.Decoder
	fed       int // how much of unread the decoder has
	fedBreaks int // the line breaks in that
	compacted jsontext.Value
}

// NewObjects returns the objects of r, which is UTF-8, or UTF-16 with a byte-order mark.
func NewObjects(r io.Reader) *Objects { return &Objects{source: Text(r), line: 1} }

var (
	byteOrderMark = []byte("\uFEFF")
	lineBreak     = []byte("\n")

	errTooLong = fmt.Errorf("the record has more than %s, and an entry's limit is %s", limit.Size(maxLine), limit.Size(limit.Entry))
	errCutOff  = errors.New("the JSON value is cut off")
)

// Next returns the next object, or io.EOF. It can go on after a malformed one, but not after an error.
func (o *Objects) Next() (Object, error) {
	for o.has(1) {
		switch c := o.unread[0]; {
		case isSpace(c):
			o.skip(1)
		case c == byteOrderMark[0] && o.has(3) && bytes.HasPrefix(o.unread, byteOrderMark): // files were joined with cat
			o.unread = o.unread[3:]
		case c == ',' && o.afterValue:
			o.afterValue = false
			o.skip(1)
		case c == ']' && o.inArray:
			o.inArray = false
			o.skip(1)
		case c == '[' && (!o.inArray || o.mayLackBracket) && o.startsArrayOfObjects():
			o.inArray, o.mayLackBracket, o.afterValue = true, false, false
			o.skip(1)
		default:
			return o.value()
		}
	}
	if errors.Is(o.err, io.EOF) && o.inArray && !o.mayLackBracket {
		return Object{Line: o.line}, errors.New("the input ends inside an array, so it is cut off")
	}
	return Object{Line: o.line}, o.err
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// startsArrayOfObjects tells an array of records from a line such as "[INFO] ready".
func (o *Objects) startsArrayOfObjects() bool {
	for i := 1; o.has(i + 1); i++ {
		if c := o.unread[i]; !isSpace(c) {
			return c == '{' || c == ']'
		}
	}
	return false
}

// has waits until n bytes are unread, and reports false if the source ends first.
func (o *Objects) has(n int) bool {
	const readSize = 64 << 10
	for len(o.unread) < n && o.err == nil {
		if len(o.unread) > maxLine {
			o.err = errTooLong
			break
		}
		if len(o.unread) < len(o.buffer) {
			o.buffer = o.buffer[:copy(o.buffer, o.unread)]
		}
		o.buffer = slices.Grow(o.buffer, readSize)
		var read int
		read, o.err = o.source.Read(o.buffer[len(o.buffer):cap(o.buffer)])
		o.buffer = o.buffer[:len(o.buffer)+read]
		o.unread = o.buffer
	}
	return len(o.unread) >= n
}

// skip consumes n bytes, and returns them.
func (o *Objects) skip(n int) []byte {
	text := o.unread[:n:n]
	o.consumed += n
	o.unread, o.column = o.unread[n:], o.column+n
	if breaks := bytes.Count(text, lineBreak); breaks > 0 {
		o.line, o.column = o.line+breaks, n-1-bytes.LastIndexByte(text, '\n')
	}
	return text
}

// lineEnd returns the offset in unread that follows the next line break, or the end of the input.
func (o *Objects) lineEnd(from int) int {
	for ; o.has(from + 1); from = len(o.unread) {
		if i := bytes.IndexByte(o.unread[from:], '\n'); i >= 0 {
			return from + i + 1
		}
	}
	return from
}

// A feeder hands the decoder at most a line at a time, and leaves it unread in case the value is malformed.
type feeder Objects

func (f *feeder) Read(into []byte) (int, error) {
	o := (*Objects)(f)
	if !o.has(o.fed + 1) {
		return 0, o.err
	}
	// A line that is cut off after a colon would take the next record for its value, and hold that back.
	startsSecondLine := o.fedBreaks == 1 && o.unread[o.fed-1] == '\n'
	if startsSecondLine && o.lastWasOneLine && !o.inArray && o.unread[o.fed] == '{' {
		end := o.lineEnd(o.fed)
		if jsontext.Value(o.unread[o.fed:end]).IsValid(lenient...) {
			return 0, io.EOF
		}
	}
	part := o.unread[o.fed:]
	part = part[:min(len(part), len(into), max(o.fed, 512))] // what follows the value is copied in vain
	if i := bytes.IndexByte(part, '\n'); i >= 0 {
		part = part[:i+1]
		o.fedBreaks++
	}
	o.fed += len(part)
	return copy(into, part), nil
}

func (o *Objects) value() (Object, error) {
	o.fed, o.fedBreaks, o.afterValue = 0, 0, true
	if first := o.unread[0]; first != '{' && first != '[' && !o.inArray {
		return o.malformed(nil)
	}
	o.decoder.Reset((*feeder)(o), lenient...)
	value, err := o.decoder.ReadValue()
	if err != nil {
		return o.malformed(err)
	}
	object := Object{Line: o.line}
	object.Text = o.skip(len(value))
	o.lastWasOneLine = o.line == object.Line
	switch {
	case !utf8.Valid(value):
		object.Malformed = ErrNotUTF8
	case value[0] != '{':
		object.Malformed = fmt.Errorf("a record must be a JSON object, not %.40q", object.Text)
	case !o.lastWasOneLine:
		o.compacted = append(o.compacted[:0], value...)
		err = o.compacted.Compact()
		object.Text = o.compacted
	}
	return object, err
}

// malformed consumes the rest of the line on which a value starts. If the value is pretty-printed it consumes its other
// lines too, so that an object inside it is not taken for a record.
func (o *Objects) malformed(cause error) (Object, error) {
	end := o.lineEnd(0)
	o.wasted += o.fed
	if o.fed > end && o.wasted > limit.Entry+4*o.consumed { // lines that each open a value would take quadratic time
		end = o.lineEnd(o.fed - 1)
	}
	for isOpen := o.fed > end; isOpen && o.has(end+1); {
		next := o.lineEnd(end)
		text := bytes.TrimLeft(o.unread[end:next], " \t\r\n")
		if isOutdented := next-end-len(text) <= o.column; isOutdented && len(text) > 0 {
			isOpen = text[0] == '"'
			if !isOpen && text[0] != '}' && text[0] != ']' {
				break
			}
		}
		end = next
	}
	object := Object{Line: o.line}
	if isWhole := o.unread[end-1] == '\n' || errors.Is(o.err, io.EOF); !isWhole {
		return object, o.err
	}
	object.Text = bytes.TrimRight(o.skip(end), " \t\r\n")
	o.mayLackBracket, o.afterValue = true, false

	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](cause)
	switch {
	case !utf8.Valid(object.Text) || bytes.IndexByte(object.Text, 0) >= 0:
		object.Malformed = ErrNotUTF8
	case cause == nil:
		object.Malformed = problem.Errorf("the line starts with %.20q, not with a JSON object", object.Text).
			Fix("If the input is not JSON, name its format")
	case tooDeep(object.Text, limit.Nesting):
		object.Malformed = errTooDeep
	case !isSyntax && !errors.Is(cause, io.EOF):
		return object, cause
	case !isSyntax || errors.Is(cause, io.ErrUnexpectedEOF) || int(syntax.ByteOffset) >= len(object.Text):
		object.Malformed = errCutOff
	default:
		object.Malformed = fmt.Errorf("bad JSON before %.20q: %w", object.Text[syntax.ByteOffset:], syntax.Err)
	}
	return object, nil
}
