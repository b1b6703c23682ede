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
	"strconv"
	"strings"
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
	// rows and the highest step are those of the versions before next.
	next, rows, step int
}

// await returns once the table has at least so many rows.
func (p *poller) await(ctx context.Context, rows int) error {
	return p.until(ctx, func() bool { return p.rows >= rows })
}

// awaitStep returns once the table has a row with at least that number in its column `step`.
func (p *poller) awaitStep(ctx context.Context, step int) error {
	return p.until(ctx, func() bool { return p.step >= step })
}

func (p *poller) until(ctx context.Context, done func() bool) error {
	for moved := time.Now(); !done(); {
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
			return fmt.Errorf("the table has stayed before version %d for %v", p.next, stall)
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

// skipToEnd makes the poller go on after the table's latest version.
func (p *poller) skipToEnd() error {
	commits, err := filepath.Glob(filepath.Join(p.table, "_delta_log", "0*.json"))
	if len(commits) == 0 {
		return errors.Join(err, fmt.Errorf("%s has no commit", p.table))
	}
	latest, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(commits[len(commits)-1]), ".json"))
	p.next = latest + 1
	return err
}

// count passes over compaction's files, which change no data, and over those that have only lost rows.
func (p *poller) count(commit []byte) error {
	for line := range bytes.Lines(commit) {
		var action struct {
			Add struct {
				DataChange bool
				Stats      string
			}
		}
		if !bytes.HasPrefix(line, []byte(`{"add"`)) || bytes.Contains(line, []byte(`"deletionVector"`)) {
			continue
		}
		if err := json.Unmarshal(line, &action); err != nil {
			return err
		}
		if action.Add.DataChange {
			var stats struct {
				NumRecords int
				MaxValues  struct{ Step int }
			}
			if err := json.Unmarshal([]byte(action.Add.Stats), &stats); err != nil {
				return err
			}
			p.rows, p.step = p.rows+stats.NumRecords, max(p.step, stats.MaxValues.Step)
		}
	}
	return nil
}
