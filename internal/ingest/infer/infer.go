// Package infer chooses the columns for a file's records. It reads all of them, and chooses a type only if every value
// fits it with nothing lost.
package infer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/column"
)

// Columns reads input that is not compressed. Its memory grows with the number of columns, not of records.
func Columns(ctx context.Context, input io.Reader, format formats.Format, path string, warn func(string)) ([]column.Field, error) {
	records, err := formats.Open(input, format, formats.Options{ByAppearance: true, Path: path, Warn: warn})
	if err != nil {
		return nil, err
	}
	defer records.Close()
	o := newObserver(format == formats.CSV || format == formats.TSV, records.Columns)
	for ctx.Err() == nil {
		record, err := records.Next()
		switch {
		case errors.Is(err, io.EOF):
			return o.columns()
		case err != nil:
		case record.Malformed != nil:
			err = record.Malformed
		default:
			err = o.record(record.Value)
		}
		if err != nil {
			return nil, record.Place.Wrap(err)
		}
	}
	return nil, context.Cause(ctx)
}

// An observer keeps the shape of the records that it has seen.
type observer struct {
	root *shape
	// isText means that every value was text in the file, so a string can hold any of them.
	isText bool
	// shapes counts those below the root.
	shapes int

	input   bytes.Buffer
	decoder jsontext.Decoder
	scratch []byte
	times   timeChecker
}

func newObserver(isText bool, declared []column.Field) *observer {
	o := &observer{root: new(shape), isText: isText, times: newTimeChecker()}
	for _, f := range declared {
		member := o.member(o.root, f.Name)
		if !isText {
			o.declare(member, f.Type, 0)
		}
	}
	return o
}

func (o *observer) record(value []byte) error {
	if len(value) > limit.Entry {
		return fmt.Errorf("the record is over the limit of %s", limit.Size(limit.Entry))
	}
	o.input = *bytes.NewBuffer(value)
	o.decoder.Reset(&o.input, jsontext.AllowDuplicateNames(true))
	return o.object(o.root, -1)
}

func (o *observer) value(s *shape, depth int) error {
	kind := o.decoder.PeekKind()
	switch {
	case kind == 'n' || s.isShapeless:
		return o.decoder.SkipValue()
	case (kind == '{' || kind == '[') && depth >= column.MaxDepth:
		o.giveUp(s)
		return o.decoder.SkipValue()
	case kind == '{' && (s.declared == nil || s.declared.Kind != column.Map):
		return o.object(s, depth)
	case kind == '{' || kind == '[':
		return o.items(s, kind, depth)
	}
	value, err := o.decoder.ReadValue()
	switch {
	case err != nil:
	case kind == '"':
		s.seen |= sawString
		if !s.times.areRuledOut {
			s.times.add(o.times, o.unquote(value))
		}
	case kind == '0':
		s.seen |= sawNumber
		if s.declared == nil {
			s.numbers.add(value)
		}
	default:
		s.seen |= sawBoolean
	}
	return err
}

// unquote returns text that is valid until the next call.
func (o *observer) unquote(quoted []byte) []byte {
	o.scratch, _ = jsontext.AppendUnquote(o.scratch[:0], quoted) // the decoder has checked it
	return o.scratch
}

// each calls f until the object or array that comes next has ended.
func (o *observer) each(f func() error) error {
	_, err := o.decoder.ReadToken()
	for err == nil {
		if kind := o.decoder.PeekKind(); kind == '}' || kind == ']' || kind == 0 {
			_, err = o.decoder.ReadToken()
			return err
		}
		err = f()
	}
	return err
}

func (o *observer) items(s *shape, kind jsontext.Kind, depth int) error {
	s.seen |= sawArray
	return o.each(func() error {
		if kind == '{' {
			if err := o.decoder.SkipValue(); err != nil { // a map's key
				return err
			}
		}
		return o.value(o.item(s), depth+1)
	})
}

func (o *observer) object(s *shape, depth int) error {
	s.seen |= sawObject
	s.objects++
	return o.each(func() error {
		quoted, err := o.decoder.ReadValue()
		if err != nil {
			return err
		}
		if s.isShapeless {
			return o.decoder.SkipValue()
		}
		member := s.byName[string(o.unquote(quoted))]
		if member == nil {
			member = o.member(s, string(o.scratch))
		}
		isRepeated := member.lastObject == s.objects
		member.lastObject = s.objects
		s.memberValues++
		switch {
		case s == o.root && isRepeated:
			return fmt.Errorf("the record has the field %.100q twice", member.name)
		case s == o.root && len(s.members) > column.MaxFields:
			return column.ErrTooMany
		case s != o.root && (isRepeated || s.declared == nil && len(s.members) > maxMembers || o.shapes > maxShapes):
			o.giveUp(s)
			return o.decoder.SkipValue()
		}
		return o.value(member, depth+1)
	})
}
