package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A copyProgress is that of the table which is being copied.
type copyProgress struct {
	table    string
	estimate uint64
	rows     atomic.Uint64
}

func (f feed) Copy(ctx context.Context, snapshot connector.Offset, table connector.TableReader, detail connector.TableDetail) error {
	name := table.Schema().Table()
	diverged, err := f.appendTable(ctx, snapshot, table)
	switch {
	case errors.Is(err, connector.ErrNoRoomForSchemas):
		diverged, err = fmt.Sprint("it was not copied: ", err), nil
	case errors.Is(err, connector.ErrUnfit):
		diverged, err = fmt.Sprint("its copy stopped at a row: ", err), nil
	}
	if err == nil {
		err = f.Flush(ctx) // the state then becomes durable after all of the rows
	}
	if err != nil {
		return err
	}
	return f.store.write(func(e *edit) {
		e.put(name, connector.TableState{Placement: f.placements[name], Diverged: diverged, Detail: detail})
	})
}

// appendTable appends every row that the log can hold, and says which it cannot.
func (f feed) appendTable(ctx context.Context, snapshot connector.Offset, table connector.TableReader) (diverged string, err error) {
	if err := f.AddSchemas(table.Schema()); err != nil {
		return "", err
	}
	progress := &copyProgress{table: table.Schema().Table(), estimate: table.Estimate()}
	f.update(func(s *status) { s.copying = progress })
	defer f.update(func(s *status) { s.copying = nil })
	f.logger.Info("copying a table", "table", progress.table, "estimated_rows", progress.estimate)
	f.Begin(snapshot)
	if err := f.Add(ctx, 0, []span.Mutation{truncate(table.Schema())}); err != nil {
		return "", err
	}
	var omitted omissions
	err = table.Each(ctx, func(row connector.Row) error {
		if flaw := checkRow(&row, f.maxEntry); flaw != nil {
			f.logLeftOut(progress.table, row.Name(), flaw)
			omitted.add(row.Name(), flaw)
			return nil
		}
		progress.rows.Add(1)
		return f.Add(ctx, 0, []span.Mutation{row.Put})
	})
	if err != nil {
		return "", err
	}
	return omitted.String(), f.End(ctx, snapshot)
}

func truncate(schema span.Schema) span.Mutation {
	return span.Truncate(schema.Table()).WithSchema(schema.ID())
}

// checkRow returns why a row could not be an entry of a log, even by itself.
func checkRow(row *connector.Row, maxEntry int) error {
	if row.Flaw != nil {
		return row.Flaw
	}
	if size := new(span.Draft).SizeWith(row.Put); size > maxEntry {
		return tooLarge(size, maxEntry)
	}
	if len(row.Put.Key()) > limit.Key {
		return fmt.Errorf("%w: its key is over the limit of %s", connector.ErrUnfit, limit.Size(limit.Key))
	}
	return nil
}

// omissions are the rows that a copy has left out. The daemon's log names them all.
type omissions struct {
	first []string
	count int
}

func (o *omissions) add(row string, cause error) {
	const named = 3
	o.count++
	if o.count <= named {
		o.first = append(o.first, fmt.Sprintf("%s, since %v", row, cause))
	}
}

func (o *omissions) String() string {
	if o.count == 0 {
		return ""
	}
	text := "its copy left out " + strings.Join(o.first, "; ")
	if rest := o.count - len(o.first); rest > 0 {
		text += fmt.Sprintf("; and %d more, which the daemon's log names", rest)
	}
	return text
}
