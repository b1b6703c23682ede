package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/driver/pgschema"
)

// errCutOver keeps every log from a database that an application has taken over, even a reseed.
var errCutOver = problem.Errorf("it has been cut over, and takes nothing more").
	Fix("Take it out of the config. To have it overwritten as a target again, run there: DROP SCHEMA logplayer CASCADE")

// sealSQL removes the positions too, so that a player which is connected reads the format again.
const sealSQL = `LOCK TABLE logplayer.positions; DELETE FROM logplayer.positions; CREATE TABLE logplayer.cut_over AS SELECT now() AS at;
	DO $$ DECLARE name regclass; BEGIN
		FOR name IN SELECT oid FROM pg_class WHERE relname ^@ '` + pg.RowIndexPrefix + `' AND relkind IN ('i', 'I') AND NOT relispartition LOOP
			EXECUTE format('DROP INDEX %s', name);
		END LOOP;
	END $$`

// Succeed implements connector.Successor.
func (t target) Succeed(ctx context.Context, c connector.Cutover) (connector.Handover, error) {
	store := Open(t.url)
	defer store.Close()
	logs, err := store.Logs(ctx)
	if errors.Is(err, errCutOver) {
		return nil, nil
	}
	database, isPostgres := c.Source.(interface{ PostgresURL() (pg.URL, error) })
	switch others := without(logs, []string{c.Log}); {
	case err != nil:
		return nil, err
	case !isPostgres:
		return nil, errors.New("its source is no PostgreSQL database")
	case len(others) > 0:
		return nil, fmt.Errorf("the log %s feeds it too", words.List(others))
	}
	shard, shards := c.Selector.Partition()
	o := pgschema.Options{
		Target: t.url, Tables: map[pg.Name]pgschema.Table{}, Shard: int(shard), Shards: int(shards),
		HoldDelivery: lockAllLogs, NoOwner: c.NoOwner, Say: c.Say,
	}
	for text, state := range c.Tables {
		name, _ := pg.ParseName(text) // the source has named it
		o.Tables[name] = fedTable(state)
	}
	o.Source, err = database.PostgresURL()
	if err != nil {
		return nil, err
	}
	clone, err := pgschema.Open(ctx, o)
	if err != nil {
		return nil, err
	}
	return handover{clone}, nil
}

func fedTable(state connector.TableState) pgschema.Table {
	p := state.Placement
	t := pgschema.Table{Everywhere: p.Everywhere, IsFiltered: p.Filter != 0}
	if p.Column != "" {
		t.ShardBy = []string{p.Column}
	} else if !p.Everywhere {
		t.ShardBy = state.Detail.KeyColumns()
	}
	if hider, ok := state.Detail.(connector.Hider); ok {
		t.Hidden = hider.HiddenColumns()
	}
	return t
}

type handover struct{ *pgschema.Clone }

func (h handover) Finish(ctx context.Context, check func() error) error {
	err := h.Clone.Finish(ctx, sealSQL, check)
	if errors.Is(err, pgschema.ErrLargeObjects) {
		return connector.ErrWritten
	}
	return err
}
