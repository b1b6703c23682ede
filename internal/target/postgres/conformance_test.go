//go:build postgres

package postgres_test

import (
	"context"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/shard/shardtest"
)

func TestPassesTheKit(t *testing.T) {
	r := newRig(t)
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[*postgres.Store]{
		Open: func(context.Context) (*postgres.Store, error) {
			return postgres.Open(check.Must(pg.ParseURL(r.url))), nil
		},
		Crash: (*postgres.Store).Close, // it writes nothing
		Keys: func(context.Context, *postgres.Store) ([]string, error) {
			if r.sql("SELECT to_regclass('shardtest')") == "" {
				return nil, nil
			}
			return strings.Fields(r.sql("SELECT encode(key, 'escape') FROM shardtest")), nil
		},
		Rows: func(_ context.Context, _ *postgres.Store, table string) (map[string][]byte, error) {
			rows := map[string][]byte{}
			if r.sql("SELECT to_regclass('"+table+"')") == "" {
				return rows, nil
			}
			for _, row := range strings.Fields(r.sql("SELECT id || '=' || row_to_json(t) FROM " + table + " t")) {
				key, value, _ := strings.Cut(row, "=")
				rows[key] = []byte(value)
			}
			return rows, nil
		},
		Bad:    put("shardtest", "bad", "not JSON"),
		Shared: true,
	}))
}
