package main

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// A logFormat is the value of --log-format.
type logFormat struct{ json bool }

func (f *logFormat) flag(cmd *cobra.Command) {
	cmd.Flags().Var(f, "log-format", "how to write log lines: text or json")
}

func (f *logFormat) Type() string { return "FORMAT" }

func (f *logFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *logFormat) Set(text string) error {
	f.json = text == "json"
	if text != f.String() {
		return errors.New("expected text or json")
	}
	return nil
}

func (f *logFormat) logger(out io.Writer) *slog.Logger {
	if f.json {
		return slog.New(slog.NewJSONHandler(out, nil))
	}
	return slog.New(slog.NewTextHandler(out, nil))
}
