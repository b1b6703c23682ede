package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/ingest/infer"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/target/delta"
)

// inferColumns returns the columns for the records of a file, or those of a Delta table. The path "-" is standard input.
func inferColumns(ctx context.Context, path, format string) (fields []column.Field, err error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() || strings.HasPrefix(path, "delta://") || strings.HasPrefix(path, "delta+") && err != nil {
		fields, err = delta.ReadColumns(ctx, path)
	} else {
		fields, err = inferFromFile(ctx, path, format)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot infer columns from %s: %w", path, err)
	}
	return fields, nil
}

func inferFromFile(ctx context.Context, path, namedFormat string) ([]column.Field, error) {
	format, compression, err := formats.OfFile(path, namedFormat)
	if err != nil {
		return nil, usageError{err}
	}
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	plain, release, err := compression.Decompress(file, 0)
	if err != nil {
		return nil, err
	}
	defer release()
	return infer.Columns(ctx, plain, format, path, func(message string) { fmt.Fprintln(os.Stderr, "warning:", printable(message)) })
}
