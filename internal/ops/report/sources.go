package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Source is a pb.SourceStatus.
type Source struct {
	Name     string  `json:"name"`
	State    string  `json:"state"`
	Error    string  `json:"error"`
	URL      string  `json:"url"`
	Slot     string  `json:"slot"`
	LSN      *string `json:"lsn"`
	LagBytes *uint64 `json:"lag_bytes"`
	// Only the sources of some kinds have these.
	Position   string  `json:"position,omitempty"`
	LagRecords *uint64 `json:"lag_records,omitempty"`
	Warning    string  `json:"warning,omitempty"`

	Tables []Table `json:"tables"`

	remedy, warningRemedy string
}

// Table is a pb.TableStatus.
type Table struct {
	Name          string   `json:"name"`
	State         string   `json:"state"`
	Error         string   `json:"error"`
	CopiedRows    *uint64  `json:"copied_rows"`
	EstimatedRows *uint64  `json:"estimated_rows"`
	RowsPerSecond *float64 `json:"rows_per_second"`
	// PlacedBy is empty while that depends on a key that is not known.
	PlacedBy        string   `json:"placed_by"`
	ShardBy         string   `json:"shard_by"`
	InAllPartitions bool     `json:"in_all_partitions"`
	Key             []string `json:"key"`

	remedy string
}

// What places a table's rows.
const (
	ByColumn        = "shard_by"
	ByKey           = "key"
	InAllPartitions = "all partitions"
	InPartitionZero = "partition 0"
)

func newSource(s *pb.SourceStatus) Source {
	source := Source{
		Name: s.GetName(), State: s.GetState(), Error: s.GetError(), remedy: s.GetRemedy(), URL: s.GetUrl(), Slot: s.GetSlot(),
		LagBytes: s.LagBytes, Tables: mapSlice(s.GetTables(), NewTable),
		Position: s.GetPosition(), LagRecords: s.LagRecords, Warning: s.GetWarning(), warningRemedy: s.GetWarningRemedy(),
	}
	if s.GetLsn() != "" {
		source.LSN = new(s.GetLsn())
	}
	return source
}

// NewTable returns the report of one table.
func NewTable(t *pb.TableStatus) Table {
	table := Table{
		Name: t.GetName(), State: t.GetState(), Error: t.GetError(), remedy: t.GetRemedy(),
		ShardBy: t.GetShardBy(), InAllPartitions: t.GetInAllPartitions(), Key: append([]string{}, t.GetKey()...),
	}
	switch {
	case table.ShardBy != "":
		table.PlacedBy = ByColumn
	case table.InAllPartitions:
		table.PlacedBy = InAllPartitions
	case len(table.Key) > 0:
		table.PlacedBy = ByKey
	case slices.Contains([]string{"live", "stopped", "diverged", "incomplete", "repairing"}, table.State):
		table.PlacedBy = InPartitionZero
	}
	if table.State == "copying" || t.GetCopiedRows() > 0 { // a table in any state may be copied for some of its targets
		table.CopiedRows = new(t.GetCopiedRows())
	}
	if t.GetRowsPerSecond() > 0 {
		table.RowsPerSecond = new(t.GetRowsPerSecond())
	}
	if t.GetEstimatedRows() > 0 {
		table.EstimatedRows = new(t.GetEstimatedRows())
	}
	return table
}

// Progress describes how far a table's copy has come. It is empty unless a copy is under way. The page's sources.js
// does the same.
func (t Table) Progress() string {
	if t.CopiedRows == nil {
		return ""
	}
	copied, estimate := *t.CopiedRows, orZero(t.EstimatedRows)
	text := Count(copied) + " rows so far"
	if copied < estimate { // there may be none, or it may have proved too low
		text = fmt.Sprintf("%s of about %s rows (%d%%)", Count(copied), Count(estimate), 100*copied/estimate)
	}
	if rate := t.RowsPerSecond; rate != nil {
		text += ", " + Count(uint64(*rate)) + " a second"
		if copied < estimate {
			text += ", " + words.Seconds(float64(estimate-copied) / *rate) + " left"
		}
	}
	return text
}

// Activity names what a table's copy is for.
func (t Table) Activity() string {
	if t.State == "repairing" {
		return t.State
	}
	return "copying"
}

// WorstFirst returns the tables with the troubled ones first, and then those still to be copied.
func (s Source) WorstFirst() []Table {
	return slices.SortedStableFunc(slices.Values(s.Tables), func(a, b Table) int { return cmp.Compare(a.rank(), b.rank()) })
}

func (t Table) rank() int {
	return slices.Index([]string{"repairing", "copying", "waiting", "stopped", "live"}, t.State)
}

// broken means diverged, incomplete, refused, or in a state that this version does not know.
func (t Table) broken() bool { return t.rank() < 0 }

func (s Source) problems() (problems []Problem) {
	own := Problem{Source: s.Name, Summary: "source " + s.Name + " " + s.State, Cause: s.Error, Remedy: s.remedy}
	switch {
	case s.State == "suspended":
		own.Critical, own.Advice = true, "It keeps trying, and goes on where it stopped"
		if s.Slot != "" {
			own.Advice += ". Meanwhile its slot keeps WAL on the server"
		}
		problems = append(problems, own)
	case s.State != "live" && s.State != "copying":
		own.Critical = s.State != "dropped"
		problems = append(problems, own)
	case orZero(s.LagBytes) >= sourceBehindAfter && s.Slot == "":
		own.Summary = "source " + s.Name + " is behind by " + words.Bytes(*s.LagBytes)
		own.Advice = "A source falls behind in a large transaction, and while the log is full"
		problems = append(problems, own)
	case orZero(s.LagBytes) >= sourceBehindAfter:
		own.Summary = "source " + s.Name + " is behind by " + words.Bytes(*s.LagBytes) + " of WAL"
		own.Advice = "The server keeps that much for its slot. A source falls behind in a large transaction, and while the log is full"
		problems = append(problems, own)
	}
	if s.Warning != "" {
		problems = append(problems, Problem{Source: s.Name, Summary: "source " + s.Name + " is at risk", Cause: s.Warning, Remedy: s.warningRemedy})
	}
	return append(problems, s.tableProblems()...)
}

func (s Source) tableProblems() (problems []Problem) {
	waiting := map[string]uint64{} // by cause, which they share
	for _, t := range s.Tables {
		if t.State == "waiting" && t.Error != "" {
			waiting[t.Error]++
		}
	}
	for _, t := range s.WorstFirst() {
		p := Problem{Critical: t.broken(), Source: s.Name, Table: t.Name, Summary: "table " + t.Name + " " + t.State, Cause: t.Error, Remedy: t.remedy}
		switch {
		case t.State == "refused":
			p.Advice = "It is checked again every few seconds, and copied once it is fit"
		case t.broken():
		case t.State == "repairing":
			p.Advice = "It is being copied again by itself. Targets keep its last right state until that is through"
		case t.Error == "", t.State == "waiting" && waiting[t.Error] == 0:
			continue
		case t.State == "waiting":
			if others := waiting[t.Error] - 1; others > 0 {
				p.Summary = "table " + t.Name + " and " + Count(others) + " more waiting"
			}
			delete(waiting, t.Error)
		default:
			p.Summary = "table " + t.Name + " may diverge"
		}
		problems = append(problems, p)
	}
	return problems
}
