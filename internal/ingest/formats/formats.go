// Package formats reads files and request bodies as JSON records, which the log then checks against their table.
// docs/files.md describes the formats.
//
// Every reader streams, and returns an error for damaged input before that can exhaust memory.
package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/jsonl"
)

// A Record is one JSON object, or input that should have been one.
type Record struct {
	// Value is valid until the next record is read.
	Value []byte
	Place Place
	// Malformed, if set, is why the input makes no record. Value then has that input, for a dead letter.
	Malformed error
}

// A Place is a line of text, or a row of a binary format. Both count from 1, and 0 is no place.
type Place struct {
	Number int
	IsRow  bool
}

// Wrap puts the place before an error.
func (p Place) Wrap(err error) error {
	switch {
	case p.Number == 0:
		return err
	case p.IsRow:
		return fmt.Errorf("row %d: %w", p.Number, err)
	}
	return fmt.Errorf("line %d: %w", p.Number, err)
}

// Options say how to read. The zero Options suit a file for a table that is not registered.
type Options struct {
	// Columns are those of the registered table. They decide how a value is spelled where its format leaves a choice.
	Columns []column.Field
	Locale  Locale
	// Path is the file's, if it is one. Its folders may have columns that it lacks.
	Path string
	// ByAppearance spells a CSV cell as a number, boolean or date if it certainly is one. It is for inferring columns.
	ByAppearance bool
	// IsStream forbids reading ahead, since the next record may be long in coming.
	IsStream bool
	// Memory bounds the buffers whose size the input dictates. The default is 1 GiB.
	Memory int
	// MaxPageBytes, if set, bounds the work on Parquet's pages, which need not be in proportion to the records they give.
	MaxPageBytes int
	// Warn, if set, is told of text that is neither a record nor malformed, such as a title.
	Warn func(message string)
}

// ErrTooLarge is wrapped by the errors for input past a limit on size.
var ErrTooLarge = errors.New("over the limit")

var errRecordTooLarge = fmt.Errorf("the record is %w of %s", ErrTooLarge, limit.Size(limit.Entry))

// A Reader reads the records of one file or body.
type Reader struct {
	// Columns are those that the input names itself, if it does. Those of CSV are all strings.
	Columns []column.Field

	next    func() (Record, error)
	cleanup []func()
}

// Open starts to read input that is not compressed. The Reader must be closed. Parquet is read in place if the input is
// an io.ReaderAt that can seek, and is otherwise copied to a temporary file.
func Open(input io.Reader, format Format, options Options) (r *Reader, err error) {
	options.Memory = cmp.Or(options.Memory, defaultMemory)
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	r = new(Reader)
	switch format {
	case CSV, TSV:
		err = r.openCSV(input, format, options)
	case Parquet:
		err = r.openParquet(input, options)
	case Avro:
		err = r.openAvro(input, options)
	default:
		r.openJSON(input)
	}
	if err == nil && r.Columns != nil {
		err = r.addFolders(options)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

const defaultMemory = 1 << 30

// Next returns the next record, or io.EOF. With any other error, the record has only its place.
func (r *Reader) Next() (Record, error) { return r.next() }

// Close frees what the reader holds. It does not close the input.
func (r *Reader) Close() {
	for _, f := range r.cleanup {
		f()
	}
}

func (r *Reader) openJSON(input io.Reader) {
	objects := jsonl.NewObjects(input)
	r.next = func() (Record, error) {
		object, err := objects.Next()
		if object.Malformed != nil && utf8.Valid(object.Text) && outgrowsEntry(object.Text) { // as a dead letter
			err = fmt.Errorf("%w, and %w", errRecordTooLarge, object.Malformed)
		}
		return Record{object.Text, Place{Number: object.Line}, object.Malformed}, err
	}
}
