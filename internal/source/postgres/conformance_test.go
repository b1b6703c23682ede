//go:build postgres

package postgres_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/sourcetest"
	"github.com/logplayer/logplayer/span"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, func(t *testing.T) sourcetest.Database {
		return &database{rig: newRig(t, "CREATE TABLE t (id int PRIMARY KEY)")}
	})
}

type database struct {
	*rig
	inserted string // an LSN within the last transaction
}

func (d *database) Source() connector.Source {
	return check.Must(config.Parse(strings.NewReader(d.config("tables: [t]")), "", all.Connectors)).Sources[0].Source
}

func (d *database) Commit(ids ...int) {
	d.inserted = d.sql(fmt.Sprintf("INSERT INTO t SELECT unnest(ARRAY%s); SELECT pg_current_wal_insert_lsn()", check.Must(json.Marshal(ids))))
}

func (d *database) AwaitConfirmation() {
	spoke := fmt.Sprintf("SELECT bool_or(sent_lsn > '%s' AND reply_time > '%s'::timestamptz + '1s') FROM pg_stat_replication", d.inserted, d.sql("SELECT now()"))
	check.Eventually(d, patience, "the source to speak after it has been sent the row", func() bool { return d.sql(spoke) == "t" })
}

func TestColumnsHaveIDsAndLogicalTypes(t *testing.T) {
	r := newRig(t, `CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(50, 2);
		CREATE TABLE t (id int PRIMARY KEY, gone int, m mood, p price, u uuid); ALTER TABLE t DROP gone, REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)`)
	r.start(r.config("tables: [t]"))
	check.OK(t, r.wait(true))
	r.sql("INSERT INTO t VALUES (2)")
	var described []string
	r.entries(func(e span.Entry) {
		for m := range e.Mutations() {
			schema, _ := e.Schema(m)
			var text string
			for _, c := range schema.Columns() {
				text += fmt.Sprintf("%d %s, ", c.ID, c.LogicalType)
			}
			described = append(described, text)
		}
	})
	const want = "1 integer, 3 enum, 4 decimal(50,2), 5 uuid, "
	check.Equal(t, described, []string{want, want, want}) // the copy's truncate and row, and the stream's
}
