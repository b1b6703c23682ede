package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// A snapshot is one open transaction.
type snapshot struct {
	readers *pool
	conn    *server
	offset  connector.Offset
	tables  []connector.TableReader
}

func (s *snapshot) Offset() connector.Offset        { return s.offset }
func (s *snapshot) Tables() []connector.TableReader { return s.tables }

func (s *snapshot) Close() {
	s.conn.Close()
	s.readers.close()
}

// Snapshot implements connector.Snapshotter. The binlog has every column.
func (s *Source) Snapshot(ctx context.Context, tables map[string]connector.TableState, _ bool) (connector.Snapshot, error) {
	taken := &snapshot{readers: &pool{source: s, id: s.origin.Server}}
	var err error
	taken.conn, err = taken.readers.take(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.fill(ctx, taken, tables); err != nil {
		taken.Close()
		return nil, err
	}
	return taken, nil
}

func (s *Source) fill(ctx context.Context, taken *snapshot, tables map[string]connector.TableState) error {
	var names []sqlrow.Name
	texts := newTexts(taken.readers)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		t := snapshotTable{tableReader: s.newTableReader(texts, name, tables[name]), conn: taken.conn}
		out, err := t.newOutlet()
		if err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
		t.schema = out.Schema
		names, taken.tables = append(names, t.own), append(taken.tables, &t)
	}
	at, err := taken.readers.beginExact(ctx, taken.conn, names)
	if err != nil {
		return err
	}
	taken.offset = s.origin.offset(at)
	d := newDescriber(taken.conn)
	for _, own := range names { // reading a table keeps migrations from it until the snapshot ends
		if err := taken.conn.Exec(ctx, "SELECT 1 FROM "+quoted(own)+" LIMIT 1"); driver.Code(err) == wire.ER_NO_SUCH_TABLE || driver.Code(err) == wire.ER_TABLE_DEF_CHANGED {
			return connector.ErrAltered
		} else if err != nil {
			return err
		}
	}
	for _, reader := range taken.tables {
		t := reader.(*snapshotTable)
		now, err := d.describe(ctx, t.own)
		if err != nil {
			return err
		} else if now == nil || !now.shape.equals(t.detail.Shape) {
			return connector.ErrAltered
		}
		t.estimate = now.estimate
	}
	return nil
}

type snapshotTable struct {
	tableReader
	conn   *server
	schema span.Schema
}

func (t *snapshotTable) Schema() span.Schema { return t.schema }

func (t *snapshotTable) Each(ctx context.Context, f func(connector.Row) error) error {
	return t.each(ctx, t.conn, "", f)
}
