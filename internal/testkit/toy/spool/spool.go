// Package spool is a toy source, and the model for a real one. Its database is a folder of files that are numbered
// from 1. Each is a transaction, with a row such as {"id":7} on each line, and its number is its offset.
package spool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/span"
)

// Connector reads spool://DIR. The key `table` names the table, which by default has the source's name.
func Connector(name, url string, folder keys.Folder) (connector.Source, keys.Map, error) {
	s := &source{dir: folder.Dir(url), table: name}
	return s, keys.Map{"table": keys.Word(&s.table)}, nil
}

type source struct{ dir, table string }

func (s *source) String() string                        { return "spool://" + s.dir }
func (s *source) Places() []string                      { return []string{s.String()} }
func (s *source) Validate([]connector.Source) error     { return limit.CheckName("table", s.table) }
func (s *source) Tables() []connector.SourceTable       { return []connector.SourceTable{{Name: s.table}} }
func (s *source) NewTableDetail() connector.TableDetail { return new(detail) }

type detail struct{}

func (*detail) KeyColumns() []string { return []string{"id"} }

func (s *source) Check(_ context.Context, e *connector.SourceExam) {
	if _, err := os.Stat(s.dir); err != nil {
		e.Fault(err.Error(), "Make the folder")
		return
	}
	e.OK("%s is there", s.dir)
}

func (s *source) Fence(context.Context) (connector.Offset, error) { return end(s.dir) }

func (s *source) Follow(ctx context.Context, feed connector.Feed) error {
	schema, err := span.NewSchema(s.table, []span.Column{{Name: "id", ID: 1, LogicalType: "long"}}, []string{"id"})
	if err != nil {
		return err
	}
	next, err := s.resume(ctx, feed, schema)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return feed.RunCopies(ctx, noRows{}) })
	group.Go(func() error { return s.stream(ctx, feed, schema, next) })
	return group.Wait()
}

func (s *source) stream(ctx context.Context, feed connector.Feed, schema span.Schema, next connector.Offset) (err error) {
	// A spool holds only changes, so none may be read before the table's empty copy is through.
	for t, _ := feed.Table(s.table); t.Stale != "" && err == nil; t, _ = feed.Table(s.table) {
		err = retry.Sleep(ctx, time.Millisecond, nil)
	}
	for err == nil {
		next, err = s.appendFiles(ctx, feed, schema, next)
		if err == nil {
			durable, _ := feed.Durable()
			err = confirm(s.dir, durable)
		}
		if err == nil {
			err = retry.Sleep(ctx, 5*time.Millisecond, feed.Hurry())
		}
	}
	return err
}

// resume returns the first file that the log lacks.
func (s *source) resume(ctx context.Context, feed connector.Feed, schema span.Schema) (connector.Offset, error) {
	first, err := Confirmed(s.dir)
	if err == nil && feed.Phase() != connector.Following {
		err = feed.StartAfresh(ctx, func() (connector.Offset, error) { return first, nil })
	}
	if err != nil {
		return 0, err
	}
	next := feed.Checkpoint().Offset
	if next < first {
		return 0, connector.Break{Cause: fmt.Errorf("the log lacks file %d, which is gone", next), Lasting: true}
	}
	if t, exists := feed.Table(s.table); !exists || t.NeedsCopy {
		err = feed.Between(ctx, func() error {
			feed.Copy(connector.Definition{Schema: schema, Detail: new(detail)}, connector.Placement{}, false)
			return feed.AddSchemas(schema)
		})
	}
	if err == nil {
		feed.Connected()
	}
	return next, err
}

// noRows is the copy of the table.
type noRows struct{}

func (c noRows) OpenCopy(context.Context, string, connector.TableState, func(string)) (connector.TableCopy, error) {
	return c, nil
}
func (noRows) Fence(context.Context) (connector.Offset, error)    { return 0, nil }
func (noRows) Estimate() uint64                                   { return 0 }
func (noRows) KeyAt(context.Context, []byte, int) ([]byte, error) { return nil, nil }

func (noRows) Read(context.Context, connector.KeyRange, func(connector.Row) error) (connector.Visibility, error) {
	return func(uint64) bool { return false }, nil
}

// appendFiles appends the files from next on, and returns the first that is not there yet.
func (s *source) appendFiles(ctx context.Context, feed connector.Feed, schema span.Schema, next connector.Offset) (connector.Offset, error) {
	for ; ; next++ {
		content, err := os.ReadFile(fileOf(s.dir, next))
		if errors.Is(err, fs.ErrNotExist) {
			return next, feed.Flush(ctx)
		}
		if err == nil {
			err = appendFile(ctx, feed, schema, next, content)
		}
		if err != nil {
			return next, err
		}
	}
}

func appendFile(ctx context.Context, feed connector.Feed, schema span.Schema, commit connector.Offset, content []byte) error {
	rows := bytes.Split(content, []byte("\n"))
	for i := feed.Begin(commit, 0); i < uint64(len(rows)); i++ {
		var row struct{ ID json.Number }
		if err := json.Unmarshal(rows[i], &row); err != nil {
			return problem.Halt(problem.Errorf("line %d of file %d: %w", i+1, commit, err).Fix("Correct that line"))
		}
		put := span.Put(schema.Table(), []byte(row.ID), rows[i]).WithSchema(schema.ID())
		if err := feed.Add(ctx, i, []span.Mutation{put}); err != nil {
			return err
		}
	}
	return feed.End(ctx, commit+1)
}
