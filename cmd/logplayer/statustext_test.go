package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/logplayer/logplayer/internal/ops/report"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func reportOf(t *testing.T, status string) report.Status {
	var response pb.StatusResponse
	check.OK(t, prototext.Unmarshal([]byte(status), &response))
	return report.New(&response, time.Unix(1000, 0))
}

func TestStatusText(t *testing.T) {
	status := reportOf(t, `
		daemon {streams {used: 3 limit: 4096 reached: 2}}
		log {name: "main" first: 1 last: 48210 entries_per_second: 1200 storage {bytes: 3145728 max_bytes: 10737418240 held_bytes: 2097152
			seconds_until_full: 200000 producers: 3 holds {name: "kv-1" index: 4000 is_target: true}}}
		targets {name: "kv-0" state: "recovering" index: 46000 pending: 2210 pending_age_seconds: 1.8 entries_per_second: 3400
			seconds_to_catch_up: 1 last_error: "refused" last_error_unix_nano: 880000000000 selector {partitions: 2}}
		targets {name: "kv-1" state: "suspended" pending: 44210 error: "refused" advice: "Start it." selector {partition: 1 partitions: 2 tables: "a"}}
		producers {name: "shop" number: 7 index: 48210 connected: true used_unix_nano: 999000000000}`)
	check.Equal(t, statusText(status, false, screen{}), `log main: entries 1 to 48210, 1,200/s
size: 3.0 MiB of 10 GiB, 2.0 MiB held; the oldest hold is kv-1, at 4000; full in 2d07h
targets: 1 suspended, 1 recovering

target kv-1 suspended: refused
  Start it.

TARGET  STATE       INDEX  PENDING  AGE  RATE     CATCH-UP  TAKES
kv-1    suspended   ?      44,210   ?    0/s      -         1/2 of a
kv-0    recovering  46000  2,210    1s   3,400/s  1s        0/2

last error of kv-0, 2m00s ago: refused
limits.streams was reached 2 times since the start; 3 of 4,096 in use now

PRODUCER  CONNECTED  NUMBER  INDEX  USED
shop      yes        7       48210  1s ago
and 2 more, used earlier
`)
}

func TestAStandbyIsNoProblem(t *testing.T) {
	check.Equal(t, statusText(reportOf(t, `log {name: "main" first: 1 role: "standby"}`), false, screen{}),
		"log main: empty, 0/s\nrole: standby, which takes over if the writer goes away\nno targets\n")
}

func TestAThousandTargetsFitAScreen(t *testing.T) {
	text := `log {name: "main" first: 1 last: 4000000000} daemon {reload_error: "line 3"}`
	for i := range 999 {
		text += fmt.Sprintf(`targets {name: "orders-%d" state: %q index: 3000000000 pending: 1000000000 entries_per_second: 100000
			selector {partition: %[1]d partitions: 1000 tables: ["public.orders", "public.order_lines"]}}`, i, []string{"live", "suspended"}[i%2])
	}
	status := reportOf(t, text+`targets {name: "last" state: "halted" error: "`+strings.Repeat("why ", 40)+`"}`)
	short := statusText(status, false, screen{width: 100})
	check.Contains(t, short, "targets: 1 halted, 499 suspended, 500 live\n\ntarget last halted", "TAKES\nlast ",
		"and 495 more targets in trouble", "the last reload was refused", "and 484 suspended, 500 live; --all lists them")
	lines := strings.Split(short, "\n")
	check.Equal(t, len(lines) < 35, true)
	for _, line := range lines {
		if utf8.RuneCountInString(line) > 100 {
			t.Errorf("too wide: %s", line)
		}
	}
	check.Equal(t, strings.Count(statusText(status, true, screen{}), "\norders-"), 999)
}

func TestSourcesText(t *testing.T) {
	status := reportOf(t, `log {name: "main" first: 1 last: 9}
		sources {name: "shop" state: "copying" slot: "a" lsn: "0/1A2B3C8" lag_bytes: 2048
			tables {name: "public.users" state: "live" key: ["a", "b"]} tables {name: "public.events" state: "live"}
			tables {name: "public.orders" state: "copying" copied_rows: 1500 estimated_rows: 6000 shard_by: "customer"}
			tables {name: "public.bag" state: "refused" error: "it has no key. Run: ALTER"}}
		sources {name: "mail" slot: "b" state: "halted" error: "its slot is gone"}
		producers {name: "source:shop"} producers {name: "source:former" used_unix_nano: 999000000000}`)
	short := `log main: entries 1 to 9, 0/s
no targets

table public.bag refused: it has no key. Run: ALTER
  It is checked again every few seconds, and copied once it is fit
source mail halted: its slot is gone

SOURCE  STATE    LSN        LAG      TABLES
shop    copying  0/1A2B3C8  2.0 KiB  1 refused, 1 copying, 2 live
mail    halted   ?          ?        -
copying public.orders: 1,500 of about 6,000 rows (25%)

PRODUCER       CONNECTED  NUMBER  INDEX  USED
source:former  no         0       0      1s ago
`
	check.Equal(t, statusText(status, false, screen{}), short)
	check.Equal(t, statusText(status, true, screen{}), short+`
TABLE          SOURCE  STATE    PLACED-BY
public.bag     shop    refused  ?
public.orders  shop    copying  customer
public.users   shop    live     key (a, b)
public.events  shop    live     partition 0
`)
}

func TestARepairShowsItsRateAndTimeLeft(t *testing.T) {
	status := reportOf(t, `log {name: "main"} sources {name: "shop" state: "copying"
		tables {name: "a" state: "repairing" error: "its key was changed" copied_rows: 1500 estimated_rows: 6000 rows_per_second: 50}}`)
	check.Contains(t, statusText(status, false, screen{}), "table a repairing: its key was changed", "1 repairing",
		"repairing a: 1,500 of about 6,000 rows (25%), 50 a second, 1m30s left")
	check.Equal(t, slices.ContainsFunc(status.Problems, func(p report.Problem) bool { return p.Critical }), false)
}

func TestAThousandTablesFitAScreen(t *testing.T) {
	text := `tables {name: "big" state: "copying" copied_rows: 7000 estimated_rows: 10}`
	for i := range 999 {
		text += fmt.Sprintf(`tables {name: "t%d" state: %q error: "why"}`, i, []string{"waiting", "refused", "diverged"}[i%3])
	}
	status := reportOf(t, `sources {name: "shop" state: "copying" `+text+`} targets {name: "kv" state: "halted"}`)
	short := statusText(status, false, screen{width: 100})
	check.Contains(t, short, "target kv halted", "and 662 more tables in trouble", "333 refused, 333 diverged, 1 copying, 333 waiting", "copying big: 7,000 rows so far")
	check.Equal(t, strings.Count(short, "\n") < 25, true)
	check.Contains(t, statusText(status, true, screen{}), "table t998 diverged: why", "table t0 and 332 more waiting: why")
}

func TestStatusKeepsUsersTextAsText(t *testing.T) {
	status := reportOf(t, strings.ReplaceAll(`daemon {reload_error: @} producers {name: @}
		sources {name: @ state: @ error: @ lsn: @ tables {name: @ state: @ error: @ shard_by: @} tables {name: @ state: "copying" key: @}}
		log {name: @ error: @ storage {advice: @ holds {name: @}}}
		targets {name: @ state: @ advice: @ last_error: @ last_error_unix_nano: 1 selector {tables: @}}`, "@", `"\x1b[2J\r\u009b\u202e\U000e0041"`))
	text := string(check.Must(json.Marshal(status)))
	for _, output := range []string{statusText(status, true, screen{width: 40}), printableJSON(text)} {
		check.Equal(t, strings.ContainsAny(output, "\x1b\r\u009b\u202e\U000e0041"), false)
	}
	var decoded report.Status
	check.OK(t, json.Unmarshal([]byte(printableJSON(text)), &decoded))
	check.Equal(t, decoded.Log.Name, status.Log.Name)
}

func TestParagraphKeepsACommandWhole(t *testing.T) {
	s := screen{width: 32}
	check.Equal(t, s.paragraph("Reseed it: logplayer target reseed kv-2"), "Reseed it:\n  logplayer target reseed kv-2\n")
	check.Equal(t, s.paragraph("  "+strings.Repeat("é", 40)), "  "+strings.Repeat("é", 30)+"\n  "+strings.Repeat("é", 10)+"\n")
}
