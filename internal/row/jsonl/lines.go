// Package jsonl splits JSON text into lines or objects, and converts those to mutations and back.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
)

// maxLine leaves room for JSON's escapes around an entry of the largest size.
const maxLine = 4 * limit.Entry

// Lines reads the lines that are not blank, from UTF-8 or from UTF-16 with a byte-order mark.
type Lines struct {
	// Number is the number of the last line that was returned or refused, counted from 1.
	Number int

	reader *bufio.Reader
	line   []byte
}

// NewLines returns the lines of r.
func NewLines(r io.Reader) *Lines { return &Lines{reader: bufio.NewReaderSize(Text(r), bufferBytes)} }

const bufferBytes = 64 << 10

// Text removes a byte-order mark, and turns UTF-16 that has one into UTF-8. Other bytes pass unchanged.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(r, bufferBytes), unicode.BOMOverride(transform.Nop))
}

// ErrNotUTF8 is for text in another encoding, and for input that is no text.
var ErrNotUTF8 = problem.Errorf("the line is not UTF-8 text").Fix("Save it as UTF-8, or if it is compressed or binary, name its format")

// Next returns the next line, which is valid until the next call, or io.EOF.
func (l *Lines) Next() ([]byte, error) {
	for {
		l.Number++
		err := l.read()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// Files that were joined with cat keep their byte-order marks.
		if line := bytes.Trim(bytes.TrimPrefix(l.line, byteOrderMark), " \t\r\n"); len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *Lines) read() error {
	for l.line = l.line[:0]; ; {
		part, err := l.reader.ReadSlice('\n')
		l.line = append(l.line, part...)
		if len(l.line) > maxLine {
			return fmt.Errorf("the line has more than %s, and an entry's limit is %s", limit.Size(maxLine), limit.Size(limit.Entry))
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
