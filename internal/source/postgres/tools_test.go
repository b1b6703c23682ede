//go:build postgres

package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	bank = "CREATE TABLE account (id int PRIMARY KEY, n int); INSERT INTO account SELECT generate_series(1, 500), 0;" + bag
	busy = "UPDATE account SET n = n + 1 WHERE id = (SELECT floor(random() * 400) + 100); INSERT INTO bag DEFAULT VALUES"
)

func (r *rig) tryCompare(target string, each func(*pb.CompareWithSourceResponse)) error {
	call := check.Must(r.admin.CompareWithSource(r.Context(), &pb.CompareWithSourceRequest{Target: target}))
	return rpc.Each(call, func(response *pb.CompareWithSourceResponse) error { each(response); return nil })
}

func (r *rig) compare(target string) (equal uint64, differences []string) {
	r.Helper()
	check.OK(r, r.tryCompare(target, func(response *pb.CompareWithSourceResponse) {
		equal = response.GetEqual()
		if d := response.GetDifference(); d != nil {
			differences = append(differences, fmt.Sprintf("%s %.7s %s", d.GetTable(), d.GetKey(), d.GetProblem()))
		}
	}))
	slices.Sort(differences)
	return equal, differences
}

func TestComparisonOfABusySourceNamesOnlyRowsThatDiffer(t *testing.T) {
	r := newRig(t, bank+fill(3))
	r.sql("CREATE DATABASE half")
	r.start(r.config("tables: [account, bag]") + fmt.Sprintf("  - {name: half, url: %q, partition: 1/2}", r.server.URL("half")))
	check.OK(t, r.wait(false))
	defer r.write(busy)()
	for range 5 {
		equal, differences := r.compare("copy")
		check.Equal(t, differences, nil)
		check.Equal(t, equal > 500, true)
	}
	equal, differences := r.compare("half")
	check.Equal(t, differences, nil)
	check.Equal(t, fmt.Sprint(equal), pgtest.SQL(t, r.server.URL("half"), "SELECT count(*) FROM account"))

	r.copySQL("DELETE FROM account WHERE id = 1; UPDATE account SET n = NULL WHERE id = 2; INSERT INTO account VALUES (0, 0);" +
		"INSERT INTO bag SELECT * FROM bag WHERE id = 1; DELETE FROM bag WHERE id = 2")
	_, differences = r.compare("copy")
	check.Equal(t, differences, []string{
		"public.account 0 should not be there", "public.account 1 is missing", "public.account 2 has other values than in the source",
		`public.bag {"id":1 is there 2 times instead of 1`, `public.bag {"id":2 is missing`,
	})
}

func TestReseedRebuildsAnyTargetFromATrimmedLogWhileAnotherGoesOn(t *testing.T) {
	r := newRig(t, bank+fill(40_000))
	r.follow("tables: [account, bag]", "log: {max_bytes: 4MiB}")
	stop := r.write(busy)
	r.sql("CREATE DATABASE late")
	r.reload(r.config("tables: [account, bag]") + fmt.Sprintf("  - {name: late, url: %q}\n  - {name: kv, url: bolt://kv, hold: false}", r.server.URL("late")))
	check.Contains(t, r.status().GetTargets()[1].GetError(), "it is empty, but the log now starts at", "logplayer target reseed late")
	r.act(pb.Action_ACTION_RESEED, "late")
	r.act(pb.Action_ACTION_RESEED, "kv")
	check.OK(t, r.wait(false))
	stop()
	r.same("account", "bag")
	_, differences := r.compare("late")
	check.Equal(t, differences, nil)

	check.Equal(t, fmt.Sprint(r.records("kv")), r.sql("SELECT count(*) + 500 FROM bag"))
	check.Equal(t, r.status().GetTargets()[0].GetFailures(), 0)
	check.Equal(t, r.status().GetTargets()[2].GetHold(), false)
}

func TestReseedStartsOverAfterACrash(t *testing.T) {
	r := newRig(t, bank+fill(40_000))
	r.follow("tables: [account, bag]")
	r.same("bag")
	r.copySQL("UPDATE account SET n = -1; ALTER TABLE bag ADD CONSTRAINT stall CHECK (id < 30000) NOT VALID")
	r.act(pb.Action_ACTION_RESEED, "copy")
	check.Eventually(t, patience, "a failure", func() bool { return strings.Contains(r.status().GetTargets()[0].GetError(), "stall") })
	check.Equal(t, r.copySQL("SELECT (SELECT count(*) FROM bag), count(*), max(n) FROM account"), "40000|500|-1") // a reseed that fails costs no row
	r.Stop()
	r.sql(busy)
	r.copySQL("ALTER TABLE bag DROP CONSTRAINT stall")
	r.restart()
	r.same("account", "bag")
}

func TestTargetThatIsTheSourceItselfIsNotWritten(t *testing.T) {
	r := newRig(t, bank)
	r.start(r.config("tables: [account]") + fmt.Sprintf("  - {name: self, url: %q}", strings.Replace(r.server.URL("postgres"), "127.0.0.1", "localhost", 1)))
	check.Error(t, r.wait(false), "target self halted", "a source follows it")
	check.Equal(t, r.sql("SELECT count(*), count(DISTINCT xmin::text) FROM account"), "500|1")
}

func TestReseedFreesALogThatItsTargetHasFilled(t *testing.T) {
	r := newRig(t, bank)
	r.follow("tables: [account, bag]", "log: {max_bytes: 4MiB}")
	r.same("bag")
	r.copySQL("ALTER TABLE bag ADD CONSTRAINT stall CHECK (id < 9)")
	r.sql(fill(60_000))
	r.awaitFullLog()
	r.act(pb.Action_ACTION_RESEED, "copy")
	check.Eventually(t, patience, "a failure", func() bool { return strings.Contains(r.status().GetTargets()[0].GetError(), "reseed failed") })
	r.sql(fill(60_000))
	check.OK(t, r.wait(true)) // a reseed that keeps failing does not stop the log
	r.copySQL("ALTER TABLE bag DROP CONSTRAINT stall")
	r.same("account", "bag")
}

func TestComparisonAllowsForANewColumnAndTheSearchPath(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, v regclass); CREATE TABLE named (); INSERT INTO t VALUES (1, 'named')")
	r.copySQL("CREATE TABLE named ()")
	r.follow("tables: [t]")
	r.sql("ALTER TABLE t ADD later int")
	equal, differences := r.compare("copy")
	check.Equal(t, fmt.Sprint(equal, differences), "1 []")
}

func TestRefusedTableFailsAComparisonAndKeepsAReseedFromEmptying(t *testing.T) {
	r := newRig(t, bank+"CREATE TABLE refused (v int)")
	r.start(r.config("tables: [account, refused]"))
	r.delivered()
	check.Error(t, r.tryCompare("copy", func(*pb.CompareWithSourceResponse) {}), "table public.refused of source shop is refused")
	_, err := r.admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RESEED, Name: "copy", Confirmed: true})
	check.Error(t, err, "cannot reseed target copy", "public.refused")
	r.sameNow("account")
}

func TestFirstCopyHaltsAtRowsThatItDidNotWrite(t *testing.T) {
	r := newRig(t, bank)
	r.copySQL("CREATE TABLE account (id int PRIMARY KEY, n int); INSERT INTO account VALUES (-1, 7)")
	r.start(r.config("tables: [account]"))
	for range 2 {
		check.Contains(t, r.halted(), "rows that LogPlayer did not write", "logplayer target reseed copy")
		check.Equal(t, r.copySQL("TABLE account"), "-1|7")
		r.restart()
	}
	r.act(pb.Action_ACTION_RESEED, "copy")
	r.same("account")
	r.act(pb.Action_ACTION_RECOPY, "shop") // the table is the log's own from here on
	r.same("account")
}

func TestAnotherLogsRowsOutlastAFirstCopyAndItsOtherTablesAReseed(t *testing.T) {
	first := newRig(t, bank+fill(3))
	first.follow("tables: [account, bag]")
	first.same("account", "bag")
	first.Stop()
	first.sql("DELETE FROM account WHERE id > 10")

	second := &rig{T: t, server: first.server}
	second.start(second.config("slot: second, tables: [account]", "log: {name: second}"))
	check.Contains(t, second.halted(), "it has rows from the log main")
	check.Equal(t, second.copySQL("SELECT count(*) FROM account"), "500")
	second.act(pb.Action_ACTION_RESEED, "copy")
	second.same("account", "bag")
}
