package files

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/span"
)

// A location is a place in a file.
type location struct {
	file string
	formats.Place
}

func (l location) wrap(err error) error {
	if l.Number == 0 {
		return fmt.Errorf("%s: %w", l.file, err)
	}
	return fmt.Errorf("%s, %w", l.file, l.Wrap(err))
}

// A source reads one file as transactions.
type source struct {
	// at is the place of the last transaction.
	at location
	// malformed, if set, is why the last transaction has input that makes no record.
	malformed error
	read      func() ([]span.Mutation, error)
	cleanup   []func()
}

// next returns mutations that are valid until the next call, or io.EOF.
func (s *source) next() ([]span.Mutation, error) {
	mutations, err := s.read()
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.at.wrap(err)
	}
	return mutations, err
}

func (s *source) close() {
	for _, f := range s.cleanup {
		f()
	}
}

func (j *Job) open(f inputFile, beforeWait func() error) (_ *source, err error) {
	s := &source{at: location{file: f.String()}}
	counted := countedFile{file: os.Stdin, done: &j.Input.Done}
	if f.isStream {
		counted.beforeRead = beforeWait
	}
	if f.path != standardInput {
		counted.file, err = os.Open(f.path)
		if err != nil {
			return nil, err
		}
		s.cleanup = append(s.cleanup, func() { counted.file.Close() })
	}
	plain, release, err := f.compression.Decompress(counted, 0)
	if err == nil {
		s.cleanup = append(s.cleanup, release)
		if j.Parser.Table == "" {
			j.readLines(s, plain)
		} else {
			err = j.readRecords(s, plain, f)
		}
	}
	if err != nil {
		s.close()
		return nil, s.at.wrap(err)
	}
	return s, nil
}

func (j *Job) readLines(s *source, plain io.Reader) {
	lines := jsonl.NewLines(plain)
	s.read = func() ([]span.Mutation, error) {
		line, err := lines.Next()
		s.at.Number = lines.Number
		if err != nil {
			return nil, err
		}
		return j.Parser.Parse(line)
	}
}

func (j *Job) readRecords(s *source, plain io.Reader, f inputFile) error {
	records, err := formats.Open(plain, f.format, formats.Options{
		Columns: j.table.Columns, Locale: j.Locale, IsStream: f.isStream, Path: f.path,
		Warn: func(message string) { j.Note(fmt.Sprintf("warning: %v: %s", f, message)) },
	})
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, records.Close)
	if j.table.Columns == nil && (f.format == formats.CSV || f.format == formats.TSV) {
		j.Note(fmt.Sprintf("warning: table %q is not registered, so every value of %v is text. To give them types: logplayer table create --infer", j.Parser.Table, f))
	}
	warningsLeft := 10
	s.read = func() ([]span.Mutation, error) {
		record, err := records.Next()
		s.at.Place, s.malformed = record.Place, record.Malformed
		if err != nil {
			return nil, err
		}
		var mutations []span.Mutation
		if s.malformed == nil {
			mutations, s.malformed = j.Parser.Record(record.Value)
		}
		if s.malformed == nil || j.table.DeadLetters == "" {
			return mutations, s.malformed
		}
		if warningsLeft > 0 {
			warningsLeft--
			j.Note(fmt.Sprintf("warning: a dead letter: %v", s.at.wrap(s.malformed)))
		}
		return []span.Mutation{span.Put(j.Parser.Table, nil, record.Value)}, nil
	}
	return nil
}
