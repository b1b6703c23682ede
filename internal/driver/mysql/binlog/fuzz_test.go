package binlog

import (
	"encoding/json"
	"os"
	"testing"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// FuzzEvents fails by a panic or a hang.
func FuzzEvents(f *testing.F) {
	f.Add(byte(replication.QUERY_EVENT), []byte("\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00d\x00ROLLBACK TO `a`"))
	f.Add(byte(replication.TRANSACTION_PAYLOAD_EVENT), []byte("\x02\x03\xfc\xff\x00\x00\x00\x00\x00\x00\x10\x00\x00\x00\x00\x13\x00\x00\x00\x00\x00\x00\x00\x00\x00"))
	for _, kind := range []replication.EventType{replication.GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT, replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT} {
		f.Add(byte(kind), make([]byte, 48))
	}
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		g := &Group{events: spool{create: scratchIn(t)}}
		defer g.Close()
		if _, err := g.add(header{kind: replication.EventType(kind)}, body); err == nil {
			check.OK(t, g.Each(func(Event) error { return nil }))
		}
	})
}

func FuzzRows(f *testing.F) {
	var types []mysql.Type
	for _, text := range []string{
		"tinyint", "mediumint unsigned", "bigint", "year", "decimal(12,2)", "float", "double", "bit(9)", "text", "binary(4)", "point", "json", "enum('a')", "set('a')",
		"date", "datetime(3)", "timestamp(6)", "time(1)", "uuid", "inet6",
	} {
		types = append(types, check.Must(mysql.ParseType(text)))
	}
	for _, layout := range [][]byte{
		{wire.MYSQL_TYPE_LONGLONG}, {wire.MYSQL_TYPE_NEWDECIMAL, 12, 2}, {wire.MYSQL_TYPE_BIT, 1, 1}, {wire.MYSQL_TYPE_JSON, 1}, {wire.MYSQL_TYPE_STRING, wire.MYSQL_TYPE_SET, 1},
		{wire.MYSQL_TYPE_TIME2, 1}, {wire.MYSQL_TYPE_DATETIME2, 3}, {wire.MYSQL_TYPE_VARCHAR, 9, 0},
	} {
		described := append(append(make([]byte, 8), "\x01d\x00\x01t\x00\x01"...), layout[0], byte(len(layout)-1))
		f.Add(append(append(described, layout[1:]...), 0), []byte("\x00\x00\x00\x00\x00\x00\x00\x00\x01\x01\x00\x08\x02\x01\x00\x07\x00\x05\x01\x00"))
	}
	f.Fuzz(func(t *testing.T, described, changed []byte) {
		m, malformed := Event{replication.TABLE_MAP_EVENT, described}.TableMap()
		rows, err := Event{replication.WRITE_ROWS_EVENTv1, changed}.Rows()
		for malformed == nil && err == nil && rows.HasMore() {
			var cells [][]byte
			cells, err = rows.Read(m, nil)
			for i, cell := range cells {
				for _, typ := range types {
					if cell == nil || typ.Family() == mysql.Text || !m.Columns[i].Holds(typ) {
						continue
					}
					if text, err := m.Columns[i].AppendValue(nil, cell, &typ); err == nil && typ.Family() == mysql.JSON && !json.Valid(text) {
						t.Fatalf("%x gives %q, which is not JSON", cell, text)
					}
				}
			}
		}
	})
}

func scratchIn(t *testing.T) func() (*os.File, error) {
	return func() (*os.File, error) { return os.CreateTemp(t.TempDir(), "") }
}
