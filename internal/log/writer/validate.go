package writer

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A Validator checks the records that one producer sends to registered tables. It must be closed.
type Validator struct {
	// Tally has the records that were rescued or are dead letters.
	Tally  Tally
	writer *Writer
	number uint64 // of the transaction that is being checked
	tableCheck
}

// A tableCheck is the last mutation's table and schema id, and what follows from them.
type tableCheck struct {
	table  string
	named  uint64
	schema span.Schema
	trial  *record.Trial // nil if the table is not registered
	// deadLetters is the schema of the table's dead-letter table. Its ID is 0 if there is none.
	deadLetters span.Schema
}

// NewValidator returns one for a single request. It caches the last table's schema, and would miss a later change.
func (w *Writer) NewValidator() Validator { return Validator{writer: w} }

// Close ends the validator.
func (v *Validator) Close() { v.trial.End() }

// Validate checks a mutation. It gives it its table's schema if it has none, and its key if the table declares one. If
// the mutation does not fit and the table has a dead-letter table, it becomes a record of that.
func (v *Validator) Validate(m *span.Mutation) (changed bool, err error) {
	if m.Table() != v.table || m.SchemaID() != v.named {
		if err := v.switchTable(m.Table(), m.SchemaID()); err != nil {
			return false, err
		}
	}
	if v.trial == nil {
		return false, nil
	}
	fit, err := v.trial.Check(m)
	if err == nil {
		err = checkKey(m, fit.Key)
	}
	if err != nil {
		return true, v.toDeadLetter(m, err)
	}
	if fit.IsRescued {
		v.Tally.add(v.number, v.schema.Table(), 1, 0)
	}
	if user := record.RefusedBy(m.Value()); user != "" && (*v.writer.tables.Load())[user].DeadLetters() == m.Table() {
		v.Tally.add(v.number, user, 0, 1) // the producer has made this dead letter
	}
	if v.named == 0 {
		*m, changed = m.WithSchema(v.schema.ID()), true
	}
	if fit.Key != nil && (m.Key() == nil || !bytes.Equal(m.Key(), fit.Key)) {
		*m, changed = m.WithKey(fit.Key), true
	}
	if fit.IsOnlyKey {
		*m, changed = m.WithValue(nil), true
	}
	return changed, nil
}

func checkKey(m *span.Mutation, made []byte) error {
	switch given := m.Key(); {
	case len(made) > limit.Key:
		return fmt.Errorf("its key has %d bytes, over the limit of %s", len(made), limit.Size(limit.Key))
	case made != nil && given != nil && record.HasRecord(m) && !bytes.Equal(given, made):
		return problem.Errorf("it was sent with the key %.100q, and the table's key columns give %.100q", given, made).Fix("Send it with no key")
	}
	return nil
}

// toDeadLetter replaces a mutation with its dead letter. It returns the cause if the table has no dead-letter table.
func (v *Validator) toDeadLetter(m *span.Mutation, cause error) error {
	if v.deadLetters.ID() == 0 {
		return cause
	}
	message, _ := v.schema.Message()
	letter, err := record.DeadLetter(v.deadLetters.Table(), *m, message != "", cause)
	*m = letter.WithSchema(v.deadLetters.ID())
	v.Tally.add(v.number, v.schema.Table(), 0, 1)
	return err
}

func (v *Validator) switchTable(table string, id uint64) (err error) {
	v.Close()
	v.tableCheck = tableCheck{}
	tables := *v.writer.tables.Load()
	present, registered := tables[table]
	named, known := v.writer.schemas.Load().Get(id)
	switch {
	case id == 0:
		v.schema = present
	case !known:
		return errNoSchema(id)
	case named.Registered() && !registered && named.Table() == table:
		return fmt.Errorf("table %q has been dropped", table)
	case named.Registered() != registered || registered && named.Table() != table:
		return fmt.Errorf("schema %016x is not one of table %q", id, table)
	default:
		v.schema = named
	}
	if registered && v.schema.ID() != present.ID() {
		if err := v.writer.checkEarlier(v.schema, present); err != nil {
			return problem.Errorf("table %q has been dropped and registered anew: %w", table, err).Fix("Bind the message again")
		}
	}
	if registered {
		v.deadLetters = tables[present.DeadLetters()]
		v.trial, err = v.writer.checker.Begin(v.schema)
		if err != nil {
			return err
		}
	}
	v.table, v.named = table, id
	return nil
}

// ValidateBatch returns the transactions before the first that does not fit its table, and the error of that one.
func (w *Writer) ValidateBatch(batch rpc.Batch) (_ rpc.Batch, _ Tally, err error) {
	v, anyTables := w.NewValidator(), len(*w.tables.Load()) > 0
	defer v.Close()
	for i := range batch.Transactions {
		t := &batch.Transactions[i].Transaction
		v.number = batch.First + uint64(i)
		if anyTables || len(t.SchemaIDs()) > 0 {
			*t, err = v.transaction(*t)
		}
		err = cmp.Or(err, w.space.CheckSize(*t))
		if err != nil {
			return rpc.Batch{First: batch.First, Transactions: batch.Transactions[:i]}, v.Tally, fmt.Errorf("transaction %d: %w", v.number, err)
		}
	}
	return batch, v.Tally, nil
}

func (v *Validator) transaction(t span.Transaction) (span.Transaction, error) {
	var all []span.Mutation // collected only if a mutation changes
	for m := range t.Mutations() {
		ordinal := m.Ordinal()
		changed, err := v.Validate(&m)
		if err != nil {
			return t, fmt.Errorf("record %d, for table %q: %w", ordinal+1, m.Table(), err)
		}
		if changed && all == nil {
			all = slices.Collect(t.Mutations())
		}
		if changed {
			all[ordinal] = m
		}
	}
	if all == nil {
		return t, nil
	}
	return span.NewTransaction(all...)
}
