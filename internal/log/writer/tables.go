package writer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// Table returns the present schema of a registered table, which is the one for JSON.
func (w *Writer) Table(name string) (span.Schema, error) {
	schema, ok := (*w.tables.Load())[name]
	if !ok {
		return schema, rpc.Coded(codes.NotFound, problem.Errorf("there is no table %.255q", name).
			Fix("To register it: logplayer table create %.300s --columns NAME:TYPE,…", words.Arg(name)))
	}
	return schema, nil
}

// Tables returns the present schemas of all registered tables, by name.
func (w *Writer) Tables() (schemas []span.Schema) {
	tables := *w.tables.Load()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		schemas = append(schemas, tables[name])
	}
	return schemas
}

// CreateTable registers a table, or gives it what record.Table.Extended allows. It returns once that is durable. A
// dead-letter table that it names is registered with it.
func (w *Writer) CreateTable(t record.Table) (schema span.Schema, changed bool, err error) {
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	return w.createTable(t)
}

// AddColumns gives a registered table those of the columns whose names it lacks.
func (w *Writer) AddColumns(name string, columns []column.Field) (span.Schema, error) {
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	schema, err := w.Table(name)
	if err != nil {
		return schema, err
	}
	t, err := record.TableOf(schema)
	if err != nil {
		return schema, err
	}
	t.Columns = column.WithMissing(t.Columns, columns)
	schema, _, err = w.createTable(t)
	return schema, err
}

// createTable needs tablesMu.
func (w *Writer) createTable(t record.Table) (schema span.Schema, changed bool, err error) {
	declared, err := w.Declared(t)
	if err != nil {
		return schema, false, err
	}
	tables := maps.Clone(*w.tables.Load())
	var notes []wal.Note
	for _, t := range declared {
		schema, err = t.Schema()
		if err != nil {
			return schema, false, rpc.Invalid(err)
		}
		if err := w.addDecodable(schema); err != nil {
			return schema, false, err
		}
		if schema.ID() != tables[t.Name].ID() {
			tables[t.Name] = schema
			notes = append(notes, wal.Note{Key: tablePrefix + t.Name, Value: binary.BigEndian.AppendUint64(nil, schema.ID())})
		}
	}
	if notes == nil {
		return schema, false, nil
	}
	if err := w.Commit(notes...); err != nil {
		return schema, false, err
	}
	w.tables.Store(&tables)
	return schema, true, nil
}

// Declared returns the tables as CreateTable would leave them, or the error with which it would refuse. The given
// table comes last, after its dead-letter table if that is new.
func (w *Writer) Declared(t record.Table) (all []record.Table, err error) {
	if err := t.Check(); err != nil {
		return nil, rpc.Invalid(err)
	}
	tables := *w.tables.Load()
	if schema, exists := tables[t.Name]; exists {
		old, err := record.TableOf(schema)
		if err == nil {
			t, err = old.Extended(t)
		}
		if err != nil {
			return nil, rpc.Conflict(problem.Errorf("%w", err).Fix("A table can only gain optional columns, units and zones. "+
				"For another change, drop it first: logplayer table drop %s --yes", words.Arg(old.Name)))
		}
	}
	if user := deadLetterUser(tables, t.Name); user != "" && record.CheckDeadLetterTable(t) != nil {
		return nil, rpc.Conflict(fmt.Errorf("table %q is the dead-letter table of %q, so it cannot be changed", t.Name, user))
	}
	if schema, exists := tables[t.DeadLetters]; exists {
		dead, err := record.TableOf(schema)
		if err := cmp.Or(err, record.CheckDeadLetterTable(dead)); err != nil {
			return nil, rpc.Conflict(err)
		}
	} else if t.DeadLetters != "" {
		all = append(all, record.DeadLetterTable(t.DeadLetters))
	}
	return append(all, t), nil
}

// deadLetterUser returns the first table whose dead-letter table has a name, or "".
func deadLetterUser(tables map[string]span.Schema, name string) string {
	for _, user := range slices.Sorted(maps.Keys(tables)) {
		if tables[user].DeadLetters() == name {
			return user
		}
	}
	return ""
}

// DropTable forgets a registered table, and returns once that is durable. Its schemas stay, for its records in the log.
func (w *Writer) DropTable(name string) error {
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	if _, err := w.Table(name); err != nil {
		return err
	}
	tables := maps.Clone(*w.tables.Load())
	if user := deadLetterUser(tables, name); user != "" {
		return rpc.Conflict(problem.Errorf("table %q is the dead-letter table of %q", name, user).Fix("Drop that first, or give it another"))
	}
	if err := w.Commit(wal.Note{Key: tablePrefix + name}); err != nil {
		return err
	}
	delete(tables, name)
	w.tables.Store(&tables)
	w.counts.Delete(name)
	return nil
}

// WasRegistered reports whether the log has or had a table of a name.
func (w *Writer) WasRegistered(name string) bool {
	for schema := range w.KnownSchemas().All() {
		if schema.Registered() && schema.Table() == name {
			return true
		}
	}
	return false
}

// IsReplaced reports whether a schema is that of a table which has been dropped, and registered again in another shape.
func (w *Writer) IsReplaced(schema span.Schema) bool {
	present, isRegistered := (*w.tables.Load())[schema.Table()]
	return isRegistered && schema.Registered() && w.checkEarlier(schema, present) != nil
}

// checkEarlier returns an error unless a table can have come from one of its schemas to the present one. It cannot
// if it was dropped in between, and registered with other columns.
func (w *Writer) checkEarlier(earlier, present span.Schema) error {
	pair := [2]uint64{earlier.ID(), present.ID()}
	if _, isKnown := w.extensions.Load(pair); isKnown {
		return nil
	}
	was, err := record.TableOf(earlier)
	if err != nil {
		return err
	}
	is, err := record.TableOf(present)
	if err == nil && !slices.Equal(was.Key, is.Key) {
		err = errors.New("it has another key")
	}
	if err == nil {
		_, err = was.Extended(is)
	}
	if err == nil {
		w.extensions.Store(pair, true)
	}
	return err
}

// BindMessage returns, once it is durable, the schema under which a table takes a protobuf message.
func (w *Writer) BindMessage(table, name string, descriptors []byte) (span.Schema, error) {
	schema, err := w.Table(table)
	if err != nil {
		return schema, err
	}
	message, err := record.FindMessage(name, descriptors)
	if err != nil {
		return schema, rpc.Invalid(err)
	}
	described := new(pb.Schema)
	if err := proto.Unmarshal(schema.Bytes(), described); err != nil {
		return schema, err
	}
	described.Message = &pb.MessageType{Name: name, Descriptors: descriptor.Files(message)}
	schema, err = w.encodeAndAdd(described)
	if err != nil {
		return schema, err
	}
	return schema, w.Commit()
}

// Adopt adds a schema that BindMessage returned on another node, or here before the table gained columns.
func (w *Writer) Adopt(encoded []byte) error {
	schema, err := span.DecodeSchema(bytes.Clone(encoded))
	if err != nil {
		return rpc.Invalid(err)
	}
	present, err := w.Table(schema.Table())
	if err != nil {
		return err
	}
	err = errors.New("the schema is a source's")
	if schema.Registered() {
		err = w.checkEarlier(schema, present)
	}
	if err != nil {
		return rpc.Conflict(fmt.Errorf("table %q of log %q is not as on the node that the message was bound on: %w", schema.Table(), w.name, err))
	}
	return w.addDecodable(schema)
}

func (w *Writer) encodeAndAdd(described *pb.Schema) (span.Schema, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
	if err != nil {
		return span.Schema{}, rpc.Invalid(err)
	}
	schema, err := span.DecodeSchema(encoded)
	if err != nil {
		return schema, rpc.Invalid(err)
	}
	return schema, w.addDecodable(schema)
}

// addDecodable adds a schema, if records can be decoded by it.
func (w *Writer) addDecodable(schema span.Schema) error {
	trial, err := w.checker.Begin(schema)
	if err != nil {
		message, _ := schema.Message()
		return rpc.Invalid(fmt.Errorf("message %s does not fit table %q: %w", message, schema.Table(), err))
	}
	trial.End()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.addSchemas([]span.Schema{schema})
}

func (w *Writer) loadTables(ids map[string][]byte) error {
	tables := map[string]span.Schema{}
	for name, id := range ids {
		var ok bool
		if len(id) == 8 {
			tables[name], ok = w.schemas.Load().Get(binary.BigEndian.Uint64(id))
		}
		if !ok {
			return fmt.Errorf("the log lacks the schema of table %q", name)
		}
	}
	w.tables.Store(&tables)
	return nil
}
