package record

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

// DeadLetterTable returns the declaration of the table with a name that gets other tables' refused records. A record
// that is text is in `record`, and any other in `bytes`.
func DeadLetterTable(name string) Table {
	return Table{Name: name, Columns: []column.Field{
		fieldOf("table", column.String), fieldOf("cause", column.String), fieldOf("record", column.String), fieldOf("bytes", column.Binary),
		fieldOf("key", column.Binary), fieldOf("op", column.String),
	}}
}

// CheckDeadLetterTable returns an error unless a table that is registered already can take dead letters.
func CheckDeadLetterTable(t Table) error {
	if want := column.Format(DeadLetterTable(t.Name).Columns); column.Format(t.Columns) != want || len(t.Key) > 0 || t.DeadLetters != "" {
		return problem.Errorf("table %q is registered, and is no dead-letter table", t.Name).Fix("Choose a new name, and the log registers it")
	}
	return nil
}

// DeadLetter returns the put that stands for a refused mutation in a dead-letter table. The log makes one for a record
// that does not fit, and a reader of files for input that makes no record, since only that reader knows the cause.
func DeadLetter(table string, m span.Mutation, isProtobuf bool, cause error) (span.Mutation, error) {
	letter := struct {
		Table  string  `json:"table"`
		Cause  string  `json:"cause"`
		Record *string `json:"record,omitzero"`
		Bytes  []byte  `json:"bytes,omitzero"`
		Key    []byte  `json:"key,omitzero"`
		Op     string  `json:"op"`
	}{Table: m.Table(), Cause: words.Error(cause), Bytes: m.Value(), Key: m.Key(), Op: m.Op().String()}
	// A NUL is UTF-8, but would halt a PostgreSQL target.
	if !isProtobuf && utf8.Valid(m.Value()) && bytes.IndexByte(m.Value(), 0) < 0 {
		letter.Record, letter.Bytes = new(string(m.Value())), nil
	}
	value, err := json.Marshal(letter)
	return span.Put(table, nil, value), err
}

// RefusedBy returns the table that a value from DeadLetter names. For most other values it returns "" without decoding them.
func RefusedBy(value []byte) string {
	if !bytes.HasPrefix(value, []byte(`{"table":`)) {
		return "" // before letter is allocated, since every record comes here
	}
	var letter struct {
		Table string `json:"table"`
	}
	if json.Unmarshal(value, &letter) != nil {
		return ""
	}
	return letter.Table
}
