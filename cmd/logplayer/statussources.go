package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ops/report"
)

// sourcesText counts each source's tables by state. Those in trouble are named among the problems.
func sourcesText(sources []report.Source, s screen) string {
	if len(sources) == 0 {
		return ""
	}
	var rows [][]string
	var copies string
	heading := "LSN"
	for _, source := range sources {
		states := countBy(source.WorstFirst(), func(t report.Table) string { return t.State })
		position, lag := orUnknown(source.LSN, func(lsn string) string { return lsn }), orUnknown(source.LagBytes, words.Bytes)
		if source.Slot == "" {
			position, heading = cmp.Or(source.Position, position), "POSITION"
		}
		if source.LagRecords != nil {
			lag = report.Count(*source.LagRecords)
		}
		rows = append(rows, []string{source.Name, source.State, position, lag, cmp.Or(states, none)})
		for _, t := range source.Tables {
			if progress := t.Progress(); progress != "" {
				copies += s.paragraph(fmt.Sprintf("%s %s: %s", t.Activity(), t.Name, progress))
			}
		}
	}
	return table("SOURCE STATE "+heading+" LAG TABLES", rows) + copies
}

func tablesText(sources []report.Source, all bool) string {
	var rows [][]string
	for _, source := range sources {
		for _, t := range source.WorstFirst() {
			rows = append(rows, []string{t.Name, source.Name, t.State, placedBy(t)})
		}
	}
	if !all || len(rows) == 0 {
		return ""
	}
	return table("TABLE SOURCE STATE PLACED-BY", rows)
}

func placedBy(t report.Table) string {
	switch t.PlacedBy {
	case report.ByColumn:
		return t.ShardBy
	case report.ByKey:
		return "key (" + strings.Join(t.Key, ", ") + ")"
	}
	return cmp.Or(t.PlacedBy, unknown)
}
