package logservice

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/disk"
	"github.com/logplayer/logplayer/internal/record"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// The keys of the log's notes.
const (
	nameKey        = txlog.NameNote
	schemaPrefix   = txlog.SchemaNotes
	producerPrefix = "producer/"
	holdPrefix     = "hold/"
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

// A room is what a storage does about appends that may not fit.
type room interface {
	checkSize(span.Transaction) error
	withRoom(batch rpc.Batch, add func() error) error
	untilRoom(ctx context.Context, try func() error) error
}

// A Writer is the one way into a log, whatever its storage: producers, schemas and tables.
type Writer struct {
	name                   string
	log                    Storage
	env                    disk.Env
	room                   room
	maxEntry, standingRoom int
	opened                 time.Time

	// mu orders appends, so that producers' numbers reach the log as they were checked.
	mu            sync.Mutex
	producers     map[string]*producer
	standingBytes int
	schemaBytes   int
	schemas       atomic.Pointer[span.Schemas] // replaced under mu
	first         string                       // the log that takes named producers, if that is known
	intake        intake
	rate          rate

	tablesMu sync.Mutex
	tables   atomic.Pointer[map[string]span.Schema] // durable; replaced under tablesMu
	checker  record.Checker
}

// load reads the notes. A log keeps the name that it was made with; an empty name accepts any.
func (w *Writer) load(name, place string) (err error) {
	w.opened, w.producers = w.env.Now(), map[string]*producer{}
	var schemas []span.Schema
	tables := map[string][]byte{}
	for key, value := range w.log.Notes() {
		if name, ok := strings.CutPrefix(key, producerPrefix); ok {
			p := new(producer)
			p.standing, err = parseStanding(value)
			w.producers[name], p.movable = p, p.unnamed
			w.standingBytes += p.size(name)
		} else if name, ok := strings.CutPrefix(key, tablePrefix); ok {
			tables[name] = value
		} else if strings.HasPrefix(key, schemaPrefix) {
			schemas, w.schemaBytes = append(schemas, span.Schema{}), w.schemaBytes+len(value)
			schemas[len(schemas)-1], err = span.DecodeSchema(value)
		}
		if err != nil {
			return fmt.Errorf("the log's note %q: %w", key, err)
		}
	}
	w.schemas.Store(new(span.Schemas{}.With(schemas...)))
	if err := w.loadTables(tables); err != nil {
		return err
	}
	switch w.name = string(w.log.Note(nameKey)); {
	case w.name == "":
		w.name = cmp.Or(name, txlog.DefaultName)
		return w.commit(wal.Note{Key: nameKey, Value: []byte(w.name)})
	case name != "" && name != w.name:
		return conflict(fmt.Errorf("the log in %s is named %q, not %q. Targets keep their position under its name, "+
			"so a new one would deliver everything again. Set log.name back", place, w.name, name))
	}
	return nil
}

// append needs mu.
func (w *Writer) append(transactions []span.Transaction, notes func(last uint64) []wal.Note) (wal.Ticket, error) {
	ticket, err := w.log.Append(transactions, notes)
	if err == nil {
		w.rate.add(w.env.Now(), transactions)
	}
	return ticket, err
}

func (w *Writer) note(notes ...wal.Note) (wal.Ticket, error) {
	return w.log.Append(nil, func(uint64) []wal.Note { return notes })
}

func (w *Writer) commit(notes ...wal.Note) error {
	ticket, err := w.note(notes...)
	if err != nil {
		return err
	}
	return w.log.Sync(ticket)
}

// Info returns the state of the storage.
func (w *Writer) Info() wal.Info { return w.log.Info() }

// Tend forgets expired producers, and syncs what nobody waits for.
func (w *Writer) Tend() error {
	if err := w.expireProducers(); err != nil {
		return err
	}
	return w.commit()
}
