// Package files appends files to a log, each line or record as one transaction. A named producer remembers its files,
// so it loads none twice and can resume one that was interrupted.
package files

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A Producer is the part of client.Producer that a Job needs.
type Producer interface {
	AppendWithCheckpoint(ctx context.Context, checkpoint []byte, mutations ...span.Mutation) (number uint64, err error)
	Progress() client.Progress
}

// A Job appends its input.
type Job struct {
	Input  *Input
	Parser *jsonl.Parser
	// Schema is that of the parser's table, if that is registered.
	Schema   span.Schema
	Locale   formats.Locale
	Producer Producer
	// Name is the producer's, if it has one.
	Name string
	// AsNew loads a file that would be refused as a changed version of a loaded one.
	AsNew bool
	// Note is given each line that the user should see.
	Note func(line string)
	// OnTable, if set, is called with each table that the input names, for the first hundred.
	OnTable func(table string)

	// Skipped counts the transactions that an earlier run has appended. Rescued and Dead count queued records that the
	// log will rescue or make dead letters.
	Skipped, Rescued, Dead atomic.Uint64

	table  record.Table
	trial  *record.Trial // nil unless there is something to count
	tables map[string]bool

	mu sync.Mutex
	// locations belong to the most recently queued transactions, and include every one that is not yet acknowledged.
	locations []location
	queued    uint64 // the number of the last of them
}

// Run returns once every transaction is queued, or at the first that cannot be.
func (j *Job) Run(ctx context.Context) (err error) {
	j.tables = map[string]bool{}
	j.mu.Lock()
	j.queued = j.Producer.Progress().Number
	j.mu.Unlock()
	if j.Schema.ID() != 0 {
		j.table, err = record.TableOf(j.Schema)
		if err == nil && (j.table.Rescue || j.table.DeadLetters != "") {
			j.trial, err = new(record.Checker).Begin(j.Schema)
		}
		if err != nil {
			return err
		}
	}
	if j.Name != "" {
		return j.loadOnce(ctx)
	}
	for _, f := range j.Input.files {
		if err := j.loadFile(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) loadFile(ctx context.Context, f inputFile) error {
	s, err := j.open(f, nil)
	if err != nil {
		return err
	}
	defer s.close()
	for {
		mutations, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = j.queue(ctx, s.at, s.malformed, nil, mutations)
		}
		if err != nil {
			return err
		}
	}
}

// queue sends malformed input as a dead letter. That is made only here, so that neither the file's name nor the wording
// of a cause is in the hash by which a producer knows the file.
func (j *Job) queue(ctx context.Context, at location, malformed error, checkpoint []byte, mutations []span.Mutation) error {
	if malformed != nil {
		letter, err := record.DeadLetter(j.table.DeadLetters, mutations[0], false, at.wrap(malformed))
		if err != nil {
			return at.wrap(err)
		}
		mutations = []span.Mutation{letter}
	}
	j.noteTables(mutations)
	number, err := j.Producer.AppendWithCheckpoint(ctx, checkpoint, mutations...)
	if err != nil {
		return at.wrap(err)
	}
	j.remember(at, number)
	if malformed != nil {
		j.Dead.Add(1)
	} else if j.trial != nil { // an acknowledgement does not say what the log made of a record, so this runs the log's own check
		if fit, err := j.trial.Check(&mutations[0]); err != nil {
			j.Dead.Add(1)
		} else if fit.IsRescued {
			j.Rescued.Add(1)
		}
	}
	return nil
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

// Blame adds to an error the place of the first transaction that the log has not acknowledged.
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

func (j *Job) remember(at location, number uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.locations, j.queued = append(j.locations, at), number
	if j.queued%1024 == 0 {
		j.locations = j.unacknowledged()
	}
}
