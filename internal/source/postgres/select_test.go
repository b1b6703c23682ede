//go:build postgres

package postgres_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func (r *rig) tableStates() (states []string) {
	for _, t := range r.source().GetTables() {
		states = append(states, t.GetName()+" "+t.GetState())
	}
	return states
}

func TestPatternsTakeNewTablesAndOneThatIsRefusedCostsTheOthersNothing(t *testing.T) {
	r := newRig(t, "CREATE SCHEMA private; CREATE TABLE private.secret (id int PRIMARY KEY); CREATE TABLE audit_log (id int PRIMARY KEY);"+
		"CREATE TABLE audit_kept (id int PRIMARY KEY)")
	r.follow("tables: ['public.*', '!public.audit_*', audit_kept]")
	r.sql("CREATE TABLE keyless (v int); CREATE TABLE audit_more (id int PRIMARY KEY);" + strings.ReplaceAll(plain, "#", "later"))
	r.delivered()
	r.sameNow("later")
	check.Equal(t, r.tableStates(), []string{"public.audit_kept live", "public.keyless refused", "public.later live"})
	r.sql("UPDATE keyless SET v = 1; ALTER TABLE keyless ADD PRIMARY KEY (v); ALTER TABLE later RENAME TO audit_later; ALTER TABLE audit_more RENAME TO more")
	r.same("keyless", "more")
	check.Equal(t, r.copySQL("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_tables WHERE schemaname IN ('public', 'private')"), "audit_kept keyless more")
}

func TestSourceWithOnlyAnOutboxTakesNoTables(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "t"))
	r.start(strings.Replace(r.config("outbox: [mail]"), "'Odd*'", "'outbox.*'", 1))
	check.Equal(t, r.changes(), nil)
	r.sql("UPDATE t SET v = 2; SELECT pg_logical_emit_message(true, 'mail', '1')")
	check.Equal(t, r.changes(), []string{"put outbox.mail 1"})
	check.Equal(t, r.tableStates(), nil)
	check.Equal(t, r.sql("SELECT count(*) FROM pg_publication_tables"), "0")
}
