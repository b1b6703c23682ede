//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// liveTargets returns a status with the targets kv-0 to kv-(n-1).
func liveTargets(n int) *pb.StatusResponse {
	status := &pb.StatusResponse{Log: &pb.LogStatus{Name: "main"}}
	for i := range n {
		status.Targets = append(status.Targets, &pb.TargetStatus{Name: fmt.Sprint("kv-", i), State: "live", Pending: new(uint64(i))})
	}
	return status
}

func TestPageKeepsTheStaleNoticeInView(t *testing.T) {
	b, server := servePage(t, func() *pb.StatusResponse { return liveTargets(50) })
	b.sees("#targets", "kv-49")
	server.Close()
	b.sees("#away", "does not answer")
	for _, width := range []int{390, 1280} {
		b.resize(width, 700)
		b.eval("scrollTo(0, document.body.scrollHeight)")
		check.Equal(t, b.inView("header"), false)
		check.Equal(t, b.inView("#away"), true)
	}
}

func TestPageFiltersByAnyPartInAnyCase(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{
		Targets: []*pb.TargetStatus{{Name: "Lake", State: "live"}, {Name: "kv", State: "suspended"}},
		Sources: []*pb.SourceStatus{{Name: "shop", State: "live", Tables: []*pb.TableStatus{{Name: "Orders", State: "live"}, {Name: "visits", State: "diverged"}}}},
	})
	b.sees("#targets", "Lake", "kv")
	for typed, want := range map[string][]string{"Suspended": {"kv"}, "susp": {"kv"}, "lak": {"Lake"}, "KV": {"kv"}, "halted": nil} {
		b.fill("#filter", typed)
		check.Equal(t, b.texts("#targets td:first-child"), want)
	}
	for typed, want := range map[string][]string{"Diverged": {"visits"}, "div": {"visits"}, "ord": {"Orders"}, "refused": nil} {
		b.fill("#table-filter", typed)
		check.Equal(t, b.texts("#tables td:first-child"), want)
	}
}

func TestPageShowsLagInAProblemsCard(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Targets: []*pb.TargetStatus{
		{Name: "a", State: "halted", Pending: new(uint64(12345)), PendingAgeSeconds: new(302.0)},
		{Name: "b", State: "suspended", Pending: new(uint64(1))},
		{Name: "c", State: "suspended"},
		{Name: "d", State: "paused", Pending: new(uint64(0)), PendingAgeSeconds: new(0.0)},
		{Name: "e", State: "recovering", Pending: new(uint64(7000)), PendingAgeSeconds: new(90.0)},
	}})
	b.sees("#headline", "5 problems")
	check.Equal(t, b.texts("#problems p"), []string{
		"Lag: 12,345 pending, the oldest for 5m02s", "Lag: 1 pending", "Lag: not known", "Lag: 0 pending", "7,000 pending",
	})
}

func TestPageShowsANameAndItsLagTogether(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Targets: []*pb.TargetStatus{{
		Name: "orders-warehouse-europe-west-replica-of-the-second-partition", State: "recovering",
		Index: new(uint64(123456789012)), Pending: new(uint64(123456789)), PendingAgeSeconds: new(42.0),
	}}})
	b.sees("#targets", "123,456,789", "42s")
	for _, width := range []int{320, 390, 820, 1280} {
		b.resize(width, 700)
		b.waitFor("document.documentElement.scrollWidth <= innerWidth") // the plots have been drawn again to fit
		b.eval(`document.querySelector("#targets").scrollIntoView()`)
		for _, column := range []int{1, 2, 4, 5} { // the name, the state, and the count and age of what is pending
			if !b.inView(fmt.Sprintf("#targets td:nth-child(%d)", column)) {
				t.Errorf("column %d is out of view at %d px", column, width)
			}
		}
	}
}

func TestPageKeepsATargetsColour(t *testing.T) {
	var status atomic.Pointer[pb.StatusResponse]
	status.Store(liveTargets(8))
	b, _ := servePage(t, status.Load)
	colours := map[string]string{}
	checkLines := func(names ...string) {
		t.Helper()
		b.sees("#lag .legend", names...)
		check.Equal(t, b.texts("#lag .legend span"), names)
		strokes := b.eval(`[...document.querySelectorAll("#lag path")].map((e) => getComputedStyle(e)).map((s) => [s.stroke, s.strokeDasharray])`).([]any)
		looks := map[string]bool{}
		for i, name := range names {
			colour := strokes[i].([]any)[0].(string)
			if first, seen := colours[name]; seen && first != colour {
				t.Errorf("%s was %s and is now %s", name, first, colour)
			}
			colours[name] = colour
			looks[fmt.Sprint(strokes[i])] = true
		}
		check.Equal(t, len(looks), len(names))
	}
	checkLines("kv-0", "kv-1", "kv-2", "kv-3", "kv-4", "kv-5")
	b.fill("#filter", "kv-3")
	checkLines("kv-3")
	b.fill("#filter", "kv")

	troubled := liveTargets(8)
	troubled.Targets[7].State = "halted"
	status.Store(troubled)
	checkLines("kv-0", "kv-1", "kv-2", "kv-3", "kv-4", "kv-7")

	reloaded := liveTargets(8)
	reloaded.Targets[0].Name = "kv-new"
	reloaded.Targets = slices.Delete(reloaded.Targets, 1, 3)
	status.Store(reloaded)
	checkLines("kv-new", "kv-3", "kv-4", "kv-5", "kv-6", "kv-7")
}

func TestPageShowsStoppedAndIncompleteTables(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Sources: []*pb.SourceStatus{
		{Name: "shop", State: "halted", Tables: []*pb.TableStatus{{Name: "orders", State: "stopped"}}},
		{Name: "crm", State: "live", Tables: []*pb.TableStatus{
			{Name: "people", State: "live"}, {Name: "calls", State: "incomplete"}, {Name: "notes", State: "diverged"},
		}},
	}})
	b.sees("#sources", "1 stopped", "1 incomplete, 1 diverged, 1 live")
	check.Equal(t, b.texts("#tables .pill"), []string{"incomplete", "diverged", "stopped", "live"})
	colour := func(state string) string { return b.style("#tables .pill", state, "color") }
	check.Equal(t, colour("incomplete"), colour("diverged"))
	check.Equal(t, colour("stopped"), b.style("#tables th", "State", "color")) // grey, as the headings are
}

func TestPageShowsARepairWithItsRateAndTimeLeft(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Sources: []*pb.SourceStatus{{Name: "shop", State: "copying", Tables: []*pb.TableStatus{
		{Name: "users", State: "copying", CopiedRows: 70, EstimatedRows: 10, RowsPerSecond: 7.9},
		{Name: "orders", State: "repairing", Error: "its key was changed", CopiedRows: 1500, EstimatedRows: 6000, RowsPerSecond: 50},
		{Name: "visits", State: "diverged"},
	}}}})
	b.sees("#tables", "1,500 of about 6,000 rows (25%), 50 a second, 1m30s left", "70 rows so far, 7 a second")
	b.sees("#problems", "Table orders repairing", "its key was changed")
	check.Equal(t, b.texts("#tables td:first-child"), []string{"visits", "orders", "users"})
	check.Equal(t, b.texts("#tables .pill.warning"), []string{"repairing"})
}

func TestPageMarksWholeCommands(t *testing.T) {
	const addr = " --addr 127.0.0.1:7700"
	cases := []struct {
		sentence string
		commands []any
	}{
		{"To go on: %s", []any{"logplayer target resume kv-0" + addr}},
		{"To go on: %s.", []any{"logplayer target resume kv-0 --addr [::1]:7700"}},
		{"First: %s. Then %s, or else %s; no more", []any{"logplayer trace 7" + addr, "logplayer reload", "logplayer drain --cancel"}},
		{"To pass it: %s. It's safe", []any{"logplayer target skip 'a. b, c;  d' 7 --reason 'it is bad. (Very.)' --yes" + addr}},
		{"To go on: %s. That's all", []any{`logplayer target resume 'Bob'\''s. store'`}},
		{"To pass it: %s.", []any{`logplayer target skip kv 7 --reason "Bob's row. It is bad"`}},
		{"To go on: %s.", []any{"logplayer target resume kv." + addr}},
		{"Restore it (%s), or see `%s` first", []any{"logplayer restore", "logplayer status" + addr}},
		{"To copy it: %s (it previews first)", []any{"logplayer source recopy shop public.orders" + addr}},
		{"the schema logplayer has format 2", nil},
	}
	var tables []*pb.TableStatus
	var want []string
	add := func(sentence string, commands ...any) {
		tables = append(tables, &pb.TableStatus{Name: fmt.Sprint("t", len(tables)), State: "diverged", Error: fmt.Sprintf(sentence, commands...)})
		for _, command := range commands {
			want = append(want, command.(string))
		}
	}
	for _, c := range cases {
		add(c.sentence, c.commands...)
	}
	// The page has its own list of commands, which must not fall behind the program's.
	listed := regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`).FindAllStringSubmatch(string(check.Must(exec.Command(binary, "--help").Output())), -1)
	check.Equal(t, len(listed) > 10, true)
	for _, m := range listed {
		add("Run: %s.", "logplayer "+m[1])
	}

	b := pageOf(t, &pb.StatusResponse{Sources: []*pb.SourceStatus{{Name: "shop", State: "live", Tables: tables}}})
	b.sees("#tables", "diverged")
	check.Equal(t, b.texts("#tables code"), want)
	check.Equal(t, b.texts("#problems code")[0], want[0])
	for i, text := range b.texts("#tables .error") {
		check.Equal(t, text, tables[i].GetError())
	}
}

func TestPageCountsRecordsThatDidNotFit(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Tables: []*pb.RecordCounts{{Name: "<b>events", Rescued: 1204, Dead: 2, DeadLetters: "refused"}}})
	b.sees("#problems", "<b>events has 2 dead letters")
	check.Equal(t, b.texts("#records td"), []string{"<b>events", "1,204", "2", "refused"})
}
