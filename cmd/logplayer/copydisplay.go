package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A copyDisplay keeps a line about the sources' copies below all that is written through it, if standard error is a terminal.
type copyDisplay struct {
	mu   sync.Mutex
	line string
}

const eraseLine = "\r\x1b[K"

func (d *copyDisplay) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.line == "" {
		return os.Stderr.Write(p)
	}
	_, err := fmt.Fprintf(os.Stderr, "%s%s%s", eraseLine, p, d.line)
	return len(p), err
}

func (d *copyDisplay) show(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if line != d.line {
		d.line = line
		fmt.Fprint(os.Stderr, eraseLine, line)
	}
}

// follow keeps the line up to date until the function that it returns is called.
func (d *copyDisplay) follow(ctx context.Context, sources func() []*pb.SourceStatus) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		defer d.show("")
		for isTerminal(os.Stderr) && retry.Sleep(ctx, 500*time.Millisecond, nil) == nil {
			d.show(describeCopies(sources()))
		}
	})
	return func() { cancel(); following.Wait() }
}

// describeCopies is short enough for one line of any terminal, and is empty once all are through.
func describeCopies(sources []*pb.SourceStatus) string {
	var tables, pending int
	var rows, estimate uint64
	var rate float64
	for _, s := range sources {
		for _, t := range s.GetTables() {
			tables++
			if state := t.GetState(); s.GetState() == source.Copying && (state == source.Copying || state == source.Waiting || state == source.Repairing) {
				pending++
				rows, estimate, rate = rows+t.GetCopiedRows(), estimate+max(t.GetEstimatedRows(), t.GetCopiedRows()), rate+t.GetRowsPerSecond()
			}
		}
	}
	if pending == 0 {
		return ""
	}
	line := fmt.Sprintf("copying %d of %s: %s rows", pending, words.Count(tables, "table"), humanize.Comma(int64(rows)))
	if rate > 0 && estimate > rows { // a table that has never been analyzed has no estimate
		line += fmt.Sprintf(" of about %s, %v left", humanize.Comma(int64(estimate)), time.Duration(float64(estimate-rows)/rate)*time.Second)
	}
	return line
}
