// Package jsonl converts JSON Lines to mutations and back, for the command line and for HTTP ingest.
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
func NewLines(r io.Reader) *Lines {
	const buffer = 64 << 10
	text := transform.NewReader(bufio.NewReaderSize(r, buffer), unicode.BOMOverride(transform.Nop))
	return &Lines{reader: bufio.NewReaderSize(text, buffer)}
}

// Next returns the next line, which is valid until the next call, or io.EOF.
func (l *Lines) Next() ([]byte, error) {
	for {
		l.Number++
		err := l.read()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// Files that were joined with cat keep their byte-order marks.
		if line := bytes.Trim(bytes.TrimPrefix(l.line, []byte("\uFEFF")), " \t\r\n"); len(line) > 0 {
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
