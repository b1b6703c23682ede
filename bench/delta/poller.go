package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	pollEvery = 2 * time.Millisecond
	// stall is how long a table may go without a commit while rows are due.
	stall = time.Minute
)

// A poller follows a table as any reader could: by its _delta_log, with none of the product's code.
type poller struct {
	table string
	// rows are those of the versions before next.
	next, rows int
}

// await returns once the table has at least so many rows.
func (p *poller) await(ctx context.Context, rows int) error {
	for moved := time.Now(); p.rows < rows; {
		commit, err := os.ReadFile(filepath.Join(p.table, "_delta_log", fmt.Sprintf("%020d.json", p.next)))
		switch {
		case err == nil:
			if err := p.count(commit); err != nil {
				return fmt.Errorf("version %d: %w", p.next, err)
			}
			p.next, moved = p.next+1, time.Now()
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case time.Since(moved) > stall:
			return fmt.Errorf("the table has stayed at %d rows of %d for %v", p.rows, rows, stall)
		default:
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(pollEvery):
			}
		}
	}
	return nil
}

// count passes over compaction's files, which change no data.
func (p *poller) count(commit []byte) error {
	for line := range bytes.Lines(commit) {
		var action struct {
			Add struct {
				DataChange bool
				Stats      string
			}
		}
		if err := json.Unmarshal(line, &action); err != nil {
			return err
		}
		if action.Add.DataChange {
			var stats struct{ NumRecords int }
			if err := json.Unmarshal([]byte(action.Add.Stats), &stats); err != nil {
				return err
			}
			p.rows += stats.NumRecords
		}
	}
	return nil
}
