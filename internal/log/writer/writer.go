// Package writer is the one way into a log, whatever its storage. It numbers each producer's transactions so that
// none is appended twice, checks records against their tables, and keeps schemas and sources' states.
package writer

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// The keys of the log's notes.
const (
	nameKey        = txlog.NameNote
	schemaPrefix   = txlog.SchemaNotes
	unusedPrefix   = txlog.UnusedNotes
	producerPrefix = "producer/"
	requestPrefix  = "request/"
	tablePrefix    = "table/"
	statePrefix    = "source/"
)

// A Storage keeps entries, and notes that change in the same atomic writes. Its methods are as in wal.Log.
type Storage interface {
	Append(transactions []span.Transaction, notes func(last uint64) []wal.Note) (wal.Ticket, error)
	Sync(wal.Ticket) error
	Note(key string) []byte
	Notes() map[string][]byte
	Info() wal.Info
}

// A SpacePolicy decides what happens to an append when the log is full.
type SpacePolicy interface {
	// CheckSize refuses a transaction that could never fit.
	CheckSize(span.Transaction) error
	// WithRoom calls add, and makes room for the batch first if that can be done at once.
	WithRoom(batch rpc.Batch, add func() error) error
	// UntilRoom calls try until it finds room, or there is no hope of any.
	UntilRoom(ctx context.Context, try func() error) error
}

// A Writer is the one way into a log, whatever its storage: producers, schemas and tables.
type Writer struct {
	name                       string
	log                        Storage
	env                        disk.Env
	space                      SpacePolicy
	maxEntry, maxProducerBytes int
	opened                     time.Time

	// mu orders appends, so that producers' numbers reach the log as they were checked.
	mu            sync.Mutex
	producers     map[string]*producer
	producerBytes int
	heldSessions  map[string]int // how many connections hold each
	use           schemaUse
	schemas       atomic.Pointer[span.Schemas] // replaced under mu
	first         string                       // the log that takes named producers, if that is known
	intake        intake
	rate          rate
	requests      requests

	targets targets

	tablesMu sync.Mutex
	tables   atomic.Pointer[map[string]span.Schema] // durable; replaced under tablesMu
	checker  record.Checker
	// extensions has the pairs of schemas' ids that checkEarlier has passed, and counts a *recordCounts by table.
	extensions, counts sync.Map
}

// Options say what a Writer writes to.
type Options struct {
	// Name is the one that the log must have, or "" for any. Place says in errors where it is.
	Name, Place string
	Storage     Storage
	Space       SpacePolicy
	Env         disk.Env
	// MaxEntry bounds a source's transaction, and MaxProducerBytes the states of all producers.
	MaxEntry, MaxProducerBytes int
}

// Open loads the producers, schemas and tables from the storage.
func Open(o Options) (*Writer, error) {
	w := &Writer{log: o.Storage, env: o.Env.WithDefaults(), space: o.Space, maxEntry: o.MaxEntry, maxProducerBytes: o.MaxProducerBytes}
	if err := w.load(o.Name, o.Place); err != nil {
		return nil, err
	}
	return w, nil
}

// Name returns the log's name.
func (w *Writer) Name() string { return w.name }

// KnownSchemas returns all the schemas that the log has. It may lack those of an entry that has been trimmed.
func (w *Writer) KnownSchemas() span.Schemas { return *w.schemas.Load() }

// load reads the notes. A log keeps the name that it was made with; an empty name accepts any.
func (w *Writer) load(name, place string) (err error) {
	w.opened, w.producers = w.env.Now(), map[string]*producer{}
	w.use = schemaUse{maxBytes: limit.Schemas, needs: map[need]int{}, byState: map[string][]need{}, unusedAfter: map[uint64]uint64{}, changed: true}
	var schemas []span.Schema
	tables := map[string][]byte{}
	for key, value := range w.log.Notes() {
		if name, ok := strings.CutPrefix(key, producerPrefix); ok {
			p := new(producer)
			p.producerState, err = parseProducerState(value)
			w.producers[name], p.movable = p, p.unnamed && p.life == 0
			w.producerBytes += p.size(name)
		} else if name, ok := strings.CutPrefix(key, tablePrefix); ok {
			tables[name] = value
		} else if strings.HasPrefix(key, requestPrefix) {
			err = w.requests.load(key, value)
		} else if strings.HasPrefix(key, schemaPrefix) {
			var schema span.Schema
			schema, err = span.DecodeSchema(value)
			schemas = append(schemas, schema)
			w.use.bytes += len(value)
		} else if id, ok := strings.CutPrefix(key, unusedPrefix); ok {
			err = w.use.loadMark(id, value)
		} else if strings.HasPrefix(key, statePrefix) {
			w.use.byState[key] = needsOfState(key, value)
			w.use.count(w.use.byState[key], 1)
		}
		if err != nil {
			return fmt.Errorf("the log's note %q: %w", key, err)
		}
	}
	w.requests.sort()
	w.schemas.Store(new(span.Schemas{}.With(schemas...)))
	if err := w.loadTables(tables); err != nil {
		return err
	}
	w.name = string(w.log.Note(nameKey))
	switch {
	case w.name == "":
		w.name = cmp.Or(name, txlog.DefaultName)
		return w.Commit(wal.Note{Key: nameKey, Value: []byte(w.name)})
	case name != "" && name != w.name:
		return rpc.Conflict(problem.Errorf("the log in %s is named %q, not %q", place, w.name, name).
			Fix("Targets keep their position under its name, so a new one would deliver everything again. Set log.name back"))
	}
	return nil
}

// append needs mu.
func (w *Writer) append(transactions []span.Transaction, notes func(last uint64) []wal.Note) (wal.Ticket, error) {
	marked, err := w.marksOf(transactions)
	if err != nil {
		return 0, err
	}
	if marked != nil {
		notes = withoutMarks(marked, notes)
	}
	ticket, err := w.log.Append(transactions, notes)
	if err != nil {
		return 0, err
	}
	for id := range marked {
		delete(w.use.unusedAfter, id)
		w.use.changed = true
	}
	w.rate.add(w.env.Now(), transactions)
	return ticket, nil
}

func (w *Writer) note(notes ...wal.Note) (wal.Ticket, error) {
	return w.log.Append(nil, func(uint64) []wal.Note { return notes })
}

// Commit returns once the notes, and all that was appended before them, are durable.
func (w *Writer) Commit(notes ...wal.Note) error {
	ticket, err := w.note(notes...)
	if err != nil {
		return err
	}
	return w.log.Sync(ticket)
}

// Info returns the state of the storage.
func (w *Writer) Info() wal.Info { return w.log.Info() }

// Maintain forgets expired producers and requests, collects schemas, and syncs what nobody waits for.
func (w *Writer) Maintain() error {
	if err := w.expireProducers(); err != nil {
		return err
	}
	w.mu.Lock()
	err := cmp.Or(w.expireRequests(), w.collect())
	w.mu.Unlock()
	if err != nil {
		return err
	}
	return w.Commit()
}
