package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestCoverage(t *testing.T) {
	for targets, want := range map[string][]string{
		"0/2; 1/4; 3/4":              {"ok it: each partition of the log"},
		"0/2; 0/3; 1/4; 5/6; 7/12":   {"ok it: each partition of the log"},
		"0/2; 1/2; 0/3":              {"ok it: each partition of the log"},
		"0/2; 1/4":                   {"warning it: no target takes 3/4 of the log"},
		"0/4; 2/4":                   {"warning it: no target takes 1/4, 3/4 of"},
		"0/4294967291; 1/4294967279": {"warning it: no target takes .* and more of"},
		"0/2; 1/2; 7/4294967291":     {"ok it: each partition of the log"},
		"0/2 a,b; 1/2 a":             {"ok it: each partition of the tables a ", "warning it: no target takes 1/2 of the tables b ", "ok it: other tables"},
		"0/2 a.*; 1/2 a.b*":          {`warning it: no target takes 1/2 of the tables a\.\* `, `ok it: each partition of the tables a\.b\* `, "ok it: other tables"},
		"0/2; 1/2 a,b":               {"warning it: no target takes 1/2 of the log", "ok it: each partition of the tables a, b"},
	} {
		yaml := "targets:"
		for i, target := range strings.Split(targets, "; ") {
			partition, tables, some := strings.Cut(target, " ")
			if !some {
				tables = "'*'"
			}
			yaml += fmt.Sprintf("\n- {name: t%d, url: bolt://%[1]d, partition: %s, tables: [%s]}", i, partition, tables)
		}
		found := only(func(s exam.Report) { checkCoverage(s, parse("", "%s", yaml).Targets) })
		expect(t, found, want...)
		check.Equal(t, len(found), len(want))
	}
}
