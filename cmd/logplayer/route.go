package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/report"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A route is the object of `route --json`.
type route struct {
	Table  string `json:"table"`
	Source string `json:"source"`
	// PlacedBy is as in the status, and empty if no daemon was asked.
	PlacedBy string        `json:"placed_by"`
	Columns  []string      `json:"columns"`
	Values   []routedValue `json:"values"`

	folded []string
}

type routedValue struct {
	Value  *string `json:"value"`  // nil for NULL
	Number *uint64 `json:"number"` // nil for a row that is in every partition
	// Partition is i/N, with --partitions N.
	Partition string         `json:"partition,omitempty"`
	Targets   []routedTarget `json:"targets"`
}

type routedTarget struct {
	Name      string `json:"name"`
	Partition string `json:"partition"` // i/n, or "all"
}

const textForm = "Give each value in its text form: times in UTC (2026-01-31 12:00:00+00), PostgreSQL's char(n) padded, booleans as t or f."

func routeCommand() *cobra.Command {
	var null, asJSON bool
	var partitions uint32
	cmd := &cobra.Command{
		Use:   "route TABLE VALUE...",
		Short: "Show which partition and targets a value goes to",
		Long: "Show which partition and targets a row goes to, given the value of its table's shard_by column, or else its key.\n" +
			textForm + "\nA key of several columns is the JSON array that read prints.",
		Example: "  logplayer route orders 42 43\n  logplayer route order_lines '[42,\"a\"]'\n  logplayer route --partitions 3 orders -- -7",
		Args:    cobra.MinimumNArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().BoolVar(&null, "null", false, "also show where a row goes whose shard_by column is NULL")
	cmd.Flags().Uint32Var(&partitions, "partitions", 0, "ask no daemon, and show the partition among `N`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		r := route{Table: args[0], Columns: []string{}}
		for _, value := range args[1:] {
			r.Values = append(r.Values, routedValue{Value: &value})
		}
		if null {
			r.Values = append(r.Values, routedValue{})
		}
		switch {
		case len(r.Values) == 0:
			return usagef("expected a value after the table, or --null")
		case partitions > 0:
			r.divide(partitions)
		case cmd.Flag("partitions").Changed:
			return usagef("--partitions must be at least 1")
		default:
			err = daemon.withConn(func(conn *grpc.ClientConn) error { return r.ask(cmd.Context(), conn, daemon) })
		}
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(r)
		}
		return r.print(stdoutScreen())
	}
	return cmd
}

// partitionNumber returns the number that decides the partition of a row with the given value.
func partitionNumber(value *string) uint64 {
	if value == nil {
		return 0
	}
	return connector.PartitionOf([]byte(*value))
}

func (r *route) divide(partitions uint32) {
	for i, v := range r.Values {
		n := partitionNumber(v.Value)
		r.Values[i] = routedValue{Value: v.Value, Number: &n, Partition: fmt.Sprintf("%d/%d", n%uint64(partitions), partitions)}
	}
}

func (r *route) ask(ctx context.Context, conn *grpc.ClientConn, daemon *address) error {
	status, err := getStatus(ctx, conn, daemon)
	if err != nil {
		return err
	}
	if err := r.findPlacement(status.GetSources()); err != nil {
		return err
	}
	for i := range r.Values {
		if err := r.place(&r.Values[i]); err != nil {
			return err
		}
		if err := r.Values[i].findTargets(r.Table, status.GetTargets()); err != nil {
			return err
		}
	}
	return nil
}

// findPlacement looks up how a source places the table, whose name may be spelled as in the config. A table with no
// source is placed by its key.
func (r *route) findPlacement(sources []*pb.SourceStatus) error {
	r.PlacedBy = report.ByKey
	source, status := findTable(sources, r.Table)
	if status == nil {
		return nil
	}
	t := report.NewTable(status)
	r.Table, r.Source, r.PlacedBy, r.folded = t.Name, source, t.PlacedBy, status.GetFolded()
	switch r.PlacedBy {
	case report.ByColumn:
		r.Columns = []string{t.ShardBy}
	case report.ByKey:
		r.Columns = t.Key
	case "":
		return fmt.Errorf("table %s is %s, and its key is not known until it is copied. To hash a value all the same, add --partitions N", t.Name, t.State)
	}
	return nil
}

// findTable takes a name with no schema for that in public, or else for the only table that has it.
func findTable(sources []*pb.SourceStatus, typed string) (source string, found *pb.TableStatus) {
	inPublic, _ := pg.ParseName(typed) // one that is malformed may still be a table's exact name
	others := 0
	for _, s := range sources {
		for _, t := range s.GetTables() {
			if t.GetName() == typed || t.GetName() == inPublic.String() {
				return s.GetName(), t
			} else if strings.HasSuffix(t.GetName(), "."+typed) {
				source, found, others = s.GetName(), t, others+1
			}
		}
	}
	if others != 1 {
		return "", nil
	}
	return source, found
}

func (r *route) place(v *routedValue) error {
	switch {
	case r.PlacedBy == report.InAllPartitions:
	case r.PlacedBy == report.InPartitionZero:
		v.Number = new(uint64(0))
	case r.PlacedBy == report.ByKey && v.Value == nil:
		return fmt.Errorf("%s is placed by its key, which is never NULL. Leave out --null", r.Table)
	case len(r.Columns) > 1:
		key, err := compositeKey(*v.Value, len(r.Columns))
		if err != nil {
			return fmt.Errorf(`%.80q is not a key of %s: %w. Give (%s) as a JSON array, such as '[42,"a"]'`,
				*v.Value, r.Table, err, strings.Join(r.Columns, ", "))
		}
		v.Value, v.Number = &key, new(partitionNumber(new(r.foldKey(key))))
	case v.Value != nil && len(r.Columns) == 1 && slices.Contains(r.folded, r.Columns[0]):
		v.Number = new(connector.PartitionOf(sqlrow.AppendFolded(nil, []byte(*v.Value))))
	default:
		v.Number = new(partitionNumber(v.Value))
	}
	return nil
}

// foldKey is given what compositeKey has returned.
func (r *route) foldKey(key string) string {
	var parts []jsontext.Value
	_ = json.Unmarshal([]byte(key), &parts)
	for i, column := range r.Columns {
		if text, err := jsontext.AppendUnquote(nil, parts[i]); err == nil && slices.Contains(r.folded, column) {
			parts[i], _ = jsontext.AppendQuote(nil, sqlrow.AppendFolded(nil, text)) // which stays UTF-8
		}
	}
	folded, _ := json.Marshal(parts)
	return string(folded)
}

// compositeKey spells a JSON array as a source does: with no spaces, the fewest escapes, and each
// number's own digits. It also takes the array within a JSON string, as a line of `read` has it.
func compositeKey(text string, columns int) (string, error) {
	var quoted string
	if json.Unmarshal([]byte(text), &quoted) == nil {
		text = quoted
	}
	var parts []jsontext.Value
	if json.Unmarshal([]byte(text), &parts) != nil {
		return "", errors.New("it is no JSON array")
	}
	if len(parts) != columns {
		return "", fmt.Errorf("it has %s", words.Count(len(parts), "value"))
	}
	if slices.ContainsFunc(parts, func(part jsontext.Value) bool { return strings.ContainsRune("n[{", rune(part.Kind())) }) {
		return "", errors.New("each value must be a number, a boolean, or else a string with its text form")
	}
	key, err := json.Marshal(parts)
	return string(key), err
}

func (v *routedValue) findTargets(table string, targets []*pb.TargetStatus) error {
	row := span.Put(table, nil, nil).InAllPartitions()
	if v.Number != nil {
		row = row.InPartition(*v.Number)
	}
	v.Targets = []routedTarget{}
	for _, t := range targets {
		selector, err := rpc.ToSelector(t.GetSelector())
		if err != nil {
			return err
		}
		partition := "all"
		if i, n := selector.Partition(); n > 0 {
			partition = fmt.Sprintf("%d/%d", i, n)
		}
		if selector.Takes(span.Entry{}, row) {
			v.Targets = append(v.Targets, routedTarget{t.GetName(), partition})
		}
	}
	return nil
}

func (r *route) print(s screen) error {
	head, rows := "VALUE NUMBER PARTITION TARGET", [][]string{}
	for _, v := range r.Values {
		value, n := "NULL", none
		if v.Value != nil {
			value = *v.Value
			if len(r.Columns) < 2 {
				value = strconv.Quote(value) // which shows its padding
			}
		}
		if v.Number != nil {
			n = fmt.Sprint(*v.Number)
		}
		for _, t := range v.Targets {
			rows = append(rows, []string{value, n, t.Partition, t.Name})
		}
		if v.Partition != "" {
			head = "VALUE NUMBER PARTITION"
			rows = append(rows, []string{value, n, v.Partition})
		} else if len(v.Targets) == 0 {
			rows = append(rows, []string{value, n, none, "no target"})
		}
	}
	rule, caveat := r.explain()
	_, err := os.Stdout.WriteString(s.paragraph(rule) + "\n" + table(head, rows))
	if caveat != "" {
		fmt.Fprint(os.Stderr, "\n", s.paragraph(caveat))
	}
	return err
}

// explain returns the rule that places the table's rows, and a caveat about what would make the answer wrong.
func (r *route) explain() (rule, caveat string) {
	columns := strings.Join(r.Columns, ", ")
	switch {
	case r.PlacedBy == "":
		return r.Table + " is taken to be placed by these values: its shard_by column's, or else its keys",
			textForm + " A key of several columns must be just as read prints it."
	case r.Source == "":
		return r.Table + " has no source here, so it is placed by its key",
			"That does not hold for a mutation that names its own partition, or has no key."
	case r.PlacedBy == report.InAllPartitions:
		return r.Table + " is in every partition (shard_by: all)", ""
	case r.PlacedBy == report.InPartitionZero:
		return r.Table + " has neither a key nor shard_by, so it is all in partition 0", ""
	case r.PlacedBy == report.ByColumn:
		return r.Table + " is placed by its shard_by column, " + columns, textForm
	case len(r.Columns) > 1:
		caveat = "Integers, floats, numerics and booleans are bare. All else is a string in its text form: times in UTC, PostgreSQL's char(n) padded."
	}
	return r.Table + " is placed by its key (" + columns + ")", cmp.Or(caveat, textForm)
}
