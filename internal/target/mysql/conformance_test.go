//go:build mysql

package mysql_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/target/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func TestPassesTheKit(t *testing.T) {
	r := newRig(t)
	r.sql("DROP DATABASE " + r.database) // the target makes it
	query := func(ctx context.Context, statement string) ([][]string, error) {
		rows, err := r.admin.Query(ctx, statement)
		if code := driver.Code(err); code == wire.ER_NO_SUCH_TABLE || code == wire.ER_BAD_DB_ERROR {
			return nil, nil
		}
		return rows, err
	}
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[*mysql.Store]{
		Open:  func(context.Context) (*mysql.Store, error) { return mysql.Open(r.url), nil },
		Crash: (*mysql.Store).Close, // it writes nothing
		Keys: func(ctx context.Context, _ *mysql.Store) (keys []string, _ error) {
			rows, err := query(context.WithoutCancel(ctx), "SELECT `key` FROM "+r.database+".shardtest")
			for _, row := range rows {
				keys = append(keys, row[0])
			}
			return keys, err
		},
		Rows: func(ctx context.Context, _ *mysql.Store, table string) (map[string][]byte, error) {
			table, byKey := r.database+"."+table, map[string][]byte{}
			columns, err := query(ctx, "SHOW COLUMNS FROM "+table)
			if columns == nil {
				return byKey, err
			}
			var members []string
			for _, c := range columns {
				members = append(members, fmt.Sprintf("'%s', %[1]s", c[0]))
			}
			rows, err := query(ctx, "SELECT id, JSON_OBJECT("+strings.Join(members, ", ")+") FROM "+table)
			for _, row := range rows {
				byKey[row[0]] = []byte(row[1])
			}
			return byKey, err
		},
		Bad:    span.Put("shardtest", []byte("bad"), []byte("not UTF-8: \xff")),
		Shared: true,
	}))
}
