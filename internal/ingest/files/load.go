// Package files appends files of JSON Lines to a log. A named producer can resume where it stopped, so an
// interrupted load adds no line twice.
package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/span"
)

// Input is files to read in order. The name "-" is standard input.
type Input struct {
	// Size is the bytes of all files, or 0 if that is unknown. Done counts those read.
	Size uint64
	Done atomic.Uint64

	files []string
}

// NewInput checks that all the files exist, so that a mistyped name appends nothing.
func NewInput(files []string) (*Input, error) {
	if len(files) == 0 {
		files = []string{"-"}
	}
	in, known := &Input{files: files}, true
	for _, name := range files {
		info, err := os.Stdin.Stat()
		if name != "-" {
			info, err = os.Stat(name)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
		case info.IsDir():
			return nil, fmt.Errorf("cannot read %s: it is a folder", name)
		}
		in.Size += uint64(info.Size())
		known = known && info.Mode().IsRegular()
	}
	if !known {
		in.Size = 0
	}
	return in, nil
}

// Write counts what was read.
func (in *Input) Write(b []byte) (int, error) {
	in.Done.Add(uint64(len(b)))
	return len(b), nil
}

// A Job appends each line of the input as one transaction.
//
// For a named producer, each transaction's checkpoint is a hash of all transactions so far. A second run
// hashes as many as the log has, and goes on only if it comes to the same value.
type Job struct {
	Input    *Input
	Parser   *jsonl.Parser
	Producer *client.Producer
	// Name is the producer's, if it has one.
	Name string
	// OnTable, if set, is called with each table that the input names, for the first hundred.
	OnTable func(table string)

	tables map[string]bool
	before client.Progress
	count  uint64
	hash   hash.Hash

	mu sync.Mutex
	// locations belong to the most recently queued lines, and include every line that is not yet acknowledged.
	locations []location
	queued    uint64 // the number of the last of them
}

type location struct {
	file string
	line int
}

func (p location) wrap(err error) error { return fmt.Errorf("%s, line %d: %w", p.file, p.line, err) }

// Blame adds to an error the file and number of the first line that the log has not acknowledged.
func (j *Job) Blame(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if unacknowledged := j.unacknowledged(); len(unacknowledged) > 0 {
		return unacknowledged[0].wrap(err)
	}
	return err
}

// unacknowledged must be called with mu held.
func (j *Job) unacknowledged() []location {
	acknowledged := min(j.Producer.Progress().Number, j.queued)
	return j.locations[len(j.locations)-int(j.queued-acknowledged):]
}

func (j *Job) remember(p location) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.locations, j.queued = append(j.locations, p), j.count
	if j.queued%1024 == 0 {
		j.locations = j.unacknowledged()
	}
}

// checkpointVersion starts a checkpoint. The hash is SHA-256 over each encoded transaction and
// its length in decimal, so it does not depend on how the lines were spelled or split into files.
const checkpointVersion = 1

// Run returns once every line is queued, or at the first that cannot be.
func (j *Job) Run(ctx context.Context) error {
	j.before, j.hash, j.tables = j.Producer.Progress(), sha256.New(), map[string]bool{}
	for _, name := range j.Input.files {
		if err := j.file(ctx, name); err != nil {
			return err
		}
	}
	if j.count < j.before.Number {
		return j.inputMismatch()
	}
	return nil
}

func (j *Job) file(ctx context.Context, name string) error {
	file := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		var err error
		file, err = os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
	}
	for lines := jsonl.NewLines(io.TeeReader(file, j.Input)); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		at := location{name, lines.Number}
		if err == nil {
			err = j.line(ctx, line, at)
		}
		if err != nil {
			return at.wrap(err)
		}
	}
}

func (j *Job) line(ctx context.Context, line []byte, at location) error {
	mutations, err := j.Parser.Parse(line)
	if err != nil {
		return err
	}
	j.noteTables(mutations)
	var checkpoint []byte
	if j.Name != "" {
		t, err := span.NewTransaction(mutations...)
		if err != nil {
			return err
		}
		fmt.Fprintf(j.hash, "%d:%s", len(t.Bytes()), t.Bytes())
		checkpoint = j.hash.Sum([]byte{checkpointVersion})
	}
	j.count++
	switch {
	case j.count > j.before.Number:
		j.remember(at)
		_, err = j.Producer.AppendWithCheckpoint(ctx, checkpoint, mutations...)
	case j.count == j.before.Number && !bytes.Equal(checkpoint, j.before.Checkpoint):
		err = j.inputMismatch()
	}
	return err
}

func (j *Job) noteTables(mutations []span.Mutation) {
	const most = 100
	for _, m := range mutations {
		if j.OnTable != nil && !j.tables[m.Table()] && len(j.tables) < most {
			j.tables[strings.Clone(m.Table())] = true
			j.OnTable(m.Table())
		}
	}
}

func (j *Job) inputMismatch() error {
	return problem.Errorf("the input does not begin with what producer %q has already appended, which is %d lines", j.Name, j.before.Number).
		Fix("Give it the same input and flags, or use another --producer")
}
