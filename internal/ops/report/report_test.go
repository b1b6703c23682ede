package report_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ops/report"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func newReport(t *testing.T, status string) report.Status {
	var response pb.StatusResponse
	check.OK(t, prototext.Unmarshal([]byte(status), &response))
	return report.New(&response, time.Unix(100, 0))
}

func TestProblems(t *testing.T) {
	for _, c := range []struct{ status, want string }{ // ! marks a critical problem
		{`targets {state: "live"} targets {state: "recovering" pending_age_seconds: 59}`, ""},
		{`targets {name: "a" state: "live" pending_age_seconds: 60}`, "target a is behind by 1m00s"},
		{`targets {name: "a" state: "recovering" advice: "look"}`, "target a recovering"},
		{`targets {name: "a" state: "paused"} targets {name: "b" state: "new" pending: 1} targets {name: "c" state: "suspended" pending: 2}
		  targets {name: "d" state: "halted"}`, "!target d halted, !target c suspended, !target b new, target a paused"},
		{`log {error: "cannot read the log: away"} targets {state: "suspended" error: "away"}`, "!the log is out of reach"},
		{`log {name: "main" error: "sync failed"}`, "!the log is failing"},
		{`log {storage {seconds_until_full: 9e6}}`, ""},
		{`log {storage {seconds_until_full: 7200 advice: "look"}}`, "the log will be full in 2h00m"},
		{`log {storage {seconds_until_full: 0 advice: "look"}}`, "!the log is full"},
		{`log {storage {held_bytes: 9 max_bytes: 9 advice: "look"}}`, "!the log is full"},
		{`log {storage {advice: "look"}} targets {name: "a" state: "halted"}`, "!target a halted, the log is filling"},
		{`sources {state: "copying" lag_bytes: 1073741823 tables {state: "live"} tables {state: "copying"} tables {state: "waiting"}}`, ""},
		{`sources {name: "s" state: "live" slot: "s" lag_bytes: 1073741824}`, "source s is behind by 1.0 GiB of WAL"},
		{`sources {name: "s" state: "live" lag_bytes: 1073741824}`, "source s is behind by 1.0 GiB"},
		{`sources {name: "a" state: "dropped"} sources {name: "b" state: "suspended"} sources {name: "c" state: "halted"} sources {name: "d" state: "new"}`,
			"!source b suspended, !source c halted, !source d new, source a dropped"},
		{`sources {state: "live" tables {name: "a" state: "live" error: "look"} tables {name: "b" state: "refused"} tables {name: "c" state: "diverged"}}`,
			"!table b refused, !table c diverged, table a may diverge"},
		{`sources {state: "copying" tables {name: "a" state: "waiting" error: "open"} tables {name: "b" state: "waiting" error: "open"}}`, "table a and 1 more waiting"},
		{`log {name: "main" role: "standby"} targets {state: "live" seconds_until_trimmed: 9}`, ""},
		{`targets {name: "a" state: "paused" seconds_until_trimmed: 7200}`, "target a paused, and Kafka may delete what it lacks in 2h00m"},
		{`targets {name: "a" state: "live" advice: "look" seconds_until_trimmed: 0}`, "!target a live, and Kafka may delete what it lacks at any moment"},
		{`daemon {drain: "draining"} targets {name: "a" state: "suspended"}`, "!target a suspended, the daemon is draining"},
		{`tables {name: "a" rescued: 9} tables {name: "b" dead: 2 dead_letters: "bad"}`, "table b has 2 dead letters"},
		{`daemon {drain: "drained"}`, "the daemon is drained"},
		{`daemon {reload_error: "line 3"}`, "the last reload was refused"},
		{`daemon {certificate_expiry_unix_nano: 1209700000000000}`, ""},
		{`daemon {certificate_expiry_unix_nano: 1209699000000000}`, "the daemon's certificate ends in 13d23h"},
		{`daemon {certificate_expiry_unix_nano: 90000000000}`, "!the daemon's certificate ended 10s ago"},
		{`daemon {streams {used: 89 limit: 100 reached: 5}}`, ""},
		{`daemon {streams {used: 90 limit: 100}}`, "the daemon is at or near its limit of streams"},
	} {
		var got []string
		for _, p := range newReport(t, c.status).Problems {
			if p.Critical {
				p.Summary = "!" + p.Summary
			}
			got = append(got, p.Summary)
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s\ngot  %q\nwant %q", c.status, got, c.want)
		}
	}
}

func TestWhatIsNotKnownDoesNotLookGood(t *testing.T) {
	text := func(status string) string { return string(check.Must(json.Marshal(newReport(t, status)))) }
	check.Contains(t, text(`log {first: 1} targets {}`), `"first":null,"last":null`, `"lag":null`, `"storage":null`, `"producers":[]`)
	check.Contains(t, text(`log {name: "main" first: 1 last: 9} targets {}`),
		`"index":0,"lag":9`, `"checked":false,"pending":null,"pending_age_seconds":null`, `"sources":[]`)
	check.Contains(t, text(`sources {tables {state: "waiting"}}`), `"lsn":null,"lag_bytes":null`, `"copied_rows":null,"estimated_rows":null,"rows_per_second":null,"placed_by":""`)
}

func TestUnits(t *testing.T) {
	var got []string
	for _, s := range []float64{-1, 0.0123, 0.9999, 59.9, 61, 3599.9, 3600, 90000, 1e300} {
		got = append(got, words.Seconds(s))
	}
	for _, r := range []float64{0, 0.001, 2.54, 12345.6} {
		got = append(got, report.Rate(r))
	}
	check.Equal(t, fmt.Sprint(got), "[0s 12ms 999ms 59s 1m01s 59m59s 1h00m 1d01h years 0/s 0.1/s 2.5/s 12,346/s]")
}
