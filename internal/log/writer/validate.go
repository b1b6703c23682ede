package writer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A Validator checks the records that one producer sends to registered tables. It must be closed.
type Validator struct {
	writer *Writer
	// The last mutation's table and schema id, and what follows from them.
	table  string
	named  uint64
	schema span.Schema
	trial  *record.Trial // nil if the table is not registered
}

// NewValidator returns one for a single request. It caches the last table's schema, and would miss a later change.
func (w *Writer) NewValidator() Validator { return Validator{writer: w} }

// Close ends the validator.
func (v *Validator) Close() { v.trial.End() }

// Validate checks a mutation, and gives it its table's schema if it has none.
func (v *Validator) Validate(m *span.Mutation) (changed bool, err error) {
	if m.Table() != v.table || m.SchemaID() != v.named {
		if err := v.switchTable(m.Table(), m.SchemaID()); err != nil {
			return false, err
		}
	}
	if v.trial == nil {
		return false, nil
	}
	changed = v.named == 0
	if changed {
		*m = m.WithSchema(v.schema.ID())
	}
	return changed, v.trial.Check(m)
}

func (v *Validator) switchTable(table string, id uint64) (err error) {
	v.Close()
	*v = Validator{writer: v.writer}
	present, registered := (*v.writer.tables.Load())[table]
	named, known := v.writer.schemas.Load().Get(id)
	switch {
	case id == 0:
		v.schema = present
	case !known:
		return errNoSchema(id)
	case named.Registered() != registered || registered && named.Table() != table:
		return fmt.Errorf("schema %016x is not one of table %q", id, table)
	default:
		v.schema = named
	}
	if registered {
		v.trial, err = v.writer.checker.Begin(v.schema)
		if err != nil {
			return err
		}
	}
	v.table, v.named = table, id
	return nil
}

// ValidateBatch returns the transactions before the first that does not fit its table, and the error of that one.
func (w *Writer) ValidateBatch(batch rpc.Batch) (_ rpc.Batch, err error) {
	v, anyTables := w.NewValidator(), len(*w.tables.Load()) > 0
	defer v.Close()
	for i := range batch.Transactions {
		t := &batch.Transactions[i].Transaction
		if anyTables || len(t.SchemaIDs()) > 0 {
			*t, err = v.transaction(*t)
		}
		err = cmp.Or(err, w.space.CheckSize(*t))
		if err != nil {
			return rpc.Batch{First: batch.First, Transactions: batch.Transactions[:i]}, fmt.Errorf("transaction %d: %w", batch.First+uint64(i), err)
		}
	}
	return batch, nil
}

func (v *Validator) transaction(t span.Transaction) (span.Transaction, error) {
	var all []span.Mutation // collected only if a mutation changes
	for m := range t.Mutations() {
		changed, err := v.Validate(&m)
		if err != nil {
			return t, fmt.Errorf("record %d, for table %q: %w", m.Ordinal()+1, m.Table(), err)
		}
		if changed && all == nil {
			all = slices.Collect(t.Mutations())
		}
		if changed {
			all[m.Ordinal()] = m
		}
	}
	if all == nil {
		return t, nil
	}
	return span.NewTransaction(all...)
}
