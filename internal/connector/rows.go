package connector

import (
	"context"
	"errors"

	"github.com/logplayer/logplayer/span"
)

// A RowReader is a store that does not keep a value's bytes, so that verify must compare its rows in a form of its own.
type RowReader interface {
	// ReadRows returns what the store has from a log now. Deliveries go on meanwhile, and do not change that.
	ReadRows(ctx context.Context, log string) (StoredRows, error)
}

// A RowsTarget is a target whose store is a RowReader.
type RowsTarget interface {
	ReadsRows()
}

// ErrIncomparable is wrapped by the error of Normalize for a mutation that makes its whole table's rows uncertain.
var ErrIncomparable = errors.New("its rows cannot be told from the log")

// StoredRows are a store's rows at one position. They are for one goroutine.
type StoredRows interface {
	Position() span.Position
	// Tables returns those of which the store has the present rows, and whether each is a source's. It is nil for
	// a store that has a row for each mutation.
	Tables() map[string]bool
	// Unreadable says what the store has that cannot be compared.
	Unreadable() []string
	// Each calls f for each row of a table, or with "" for all rows but those that a source's table has at present. A key is
	// nil if the row has none. The bytes last only for the call.
	Each(ctx context.Context, table string, f func(table string, key, value []byte) error) error
	// Normalize returns a put, delete or truncate with a key and value like those of Each, for a mutation of the entry
	// at an index. The schema's ID is 0 if it has none. The bytes last until the next call.
	Normalize(index uint64, schema span.Schema, m span.Mutation) (span.Mutation, error)
	// Unfit returns why the store's table has not the columns of a source's schema, or nil.
	Unfit(schema span.Schema) error
}
