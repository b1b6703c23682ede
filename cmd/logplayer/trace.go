package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/describe"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A trace is the object of `trace --json`.
type trace struct {
	Index uint64    `json:"index"`
	Time  time.Time `json:"time"`
	// Part is as `read` prints it: absent for a whole transaction.
	Part      int              `json:"part,omitempty"`
	LastPart  *bool            `json:"last_part,omitempty"`
	Mutations []tracedMutation `json:"mutations"`
	Targets   []tracedTarget   `json:"targets"`
}

type tracedMutation struct {
	Table string `json:"table"`
	Op    string `json:"op"`
	// Detail says what it is beyond its op, and Changes what an alter does to its table.
	Detail    string   `json:"detail,omitempty"`
	Changes   []string `json:"changes,omitempty"`
	Key       *string  `json:"key,omitempty"`
	KeyBase64 []byte   `json:"key_base64,omitempty"` // instead, if the key is not UTF-8
	// Partitions is "all", or i/n for each n by which targets share the table.
	Partitions []string `json:"partitions"`
	Targets    []string `json:"targets"`
}

type tracedTarget struct {
	Name      string  `json:"name"`
	State     string  `json:"state"`
	Index     *uint64 `json:"index"`
	Mutations int     `json:"mutations"`
	Fate      string  `json:"fate"`
	Detail    string  `json:"detail"`
	// sourceless counts those of its mutations that are not for a table of a source.
	sourceless int
}

func traceCommand() *cobra.Command {
	var asJSON, all bool
	cmd := &cobra.Command{
		Use:     "trace INDEX",
		Short:   "Show where an entry goes, and which targets have applied it",
		Example: "  logplayer trace 4711",
		Args:    cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&all, "all", false, "do not shorten long lists")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		index, err := strconv.ParseUint(args[0], 10, 64)
		if err != nil || index == 0 {
			return usagef("%q is not an index: entries are numbered from 1", args[0])
		}
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			t, err := traceEntry(cmd.Context(), conn, daemon, index)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(t)
			}
			_, err = os.Stdout.WriteString(t.text(all, stdoutScreen()))
			return err
		})
	}
	return cmd
}

func traceEntry(ctx context.Context, conn *grpc.ClientConn, daemon *address, index uint64) (t trace, err error) {
	// The status comes before the audit records, so that every move that shows in it is among them.
	status, err := getStatus(ctx, conn, daemon)
	if err != nil {
		return t, err
	}
	log := remote.Over(conn)
	e, err := readEntry(ctx, log, index)
	if err != nil {
		return t, err
	}
	moves, err := readMoves(ctx, conn, log, index)
	if err != nil {
		return t, fmt.Errorf("cannot tell whether entry %d was skipped: %w", index, rpc.Plain(err))
	}
	t = trace{Index: index, Time: e.Time().UTC(), Mutations: []tracedMutation{}, Targets: []tracedTarget{}}
	if part, last := e.Part(); part > 0 {
		t.Part, t.LastPart = part, &last
	}
	sourced := map[string]bool{}
	for _, source := range status.GetSources() {
		for _, table := range source.GetTables() {
			sourced[table.GetName()] = true
		}
	}
	var selectors []span.Selector
	for _, target := range status.GetTargets() {
		selector, err := rpc.ToSelector(target.GetSelector())
		if err != nil {
			return t, err
		}
		selectors = append(selectors, selector)
		t.Targets = append(t.Targets, tracedTarget{Name: target.GetName(), State: target.GetState(), Index: target.Index})
	}
	for m := range e.Mutations() {
		t.addMutation(e, m, selectors, sourced[m.Table()])
	}
	for i := range t.Targets {
		target := &t.Targets[i]
		target.Fate, target.Detail = target.fate(index, moves[target.Name])
	}
	return t, nil
}

func readEntry(ctx context.Context, log txlog.Log, index uint64) (e span.Entry, err error) {
	d, err := log.Describe(ctx, index-1)
	switch {
	case err != nil:
		return e, err
	case index <= d.Base.Index():
		return e, fmt.Errorf("entry %d is trimmed: the log now starts at %d", index, d.Base.Index()+1)
	case index > d.End.Index():
		return e, fmt.Errorf("there is no entry %d yet: the log ends at %d", index, d.End.Index())
	}
	for s, err := range log.Read(ctx, d.At, index, nil) {
		if err != nil {
			return e, err
		}
		for e := range s.Entries() {
			if e.Index() == index {
				return e, nil
			}
		}
	}
	return e, fmt.Errorf("there is no entry %d: the log's indexes have a hole there", index)
}

// readMoves returns each target's skips, seeks and reseeds, the oldest first.
func readMoves(ctx context.Context, conn *grpc.ClientConn, log txlog.Log, index uint64) (map[string][]move, error) {
	moves := map[string][]move{}
	return moves, eachRecord(ctx, conn, &pb.AuditRequest{WithoutEntries: true}, func(r *pb.AuditRecord) error {
		if r.GetTo() == nil {
			return nil
		}
		d, err := log.Describe(ctx, max(r.GetFrom().GetIndex(), index))
		if logID := r.GetTo().GetLogId(); logID == d.End.LogID() || logID == 0 {
			moves[r.GetName()] = append(moves[r.GetName()], move{r, d.At.Under(r.GetTo().GetSelector()) == rpc.ToPosition(r.GetFrom())})
		}
		return err
	})
}

// addMutation routes a mutation among the selectors, which are those of t.Targets.
func (t *trace) addMutation(e span.Entry, m span.Mutation, selectors []span.Selector, sourced bool) {
	traced := tracedMutation{Table: m.Table(), Op: m.Op().String(), Detail: describe.Detail(m), Partitions: []string{}, Targets: []string{}}
	if m.Op() == span.OpAlter {
		alteration, _ := m.Alteration() // Detail tells of one that is unreadable
		after, _ := e.Schema(m)
		traced.Changes = describe.Changes(alteration, after)
	}
	if key := m.Key(); !utf8.Valid(key) {
		traced.KeyBase64 = key
	} else if key != nil {
		traced.Key = new(string(key))
	}
	var counts []uint32
	for i, s := range selectors {
		if s.Takes(e, m) {
			t.Targets[i].Mutations++
			if !sourced {
				t.Targets[i].sourceless++
			}
			traced.Targets = append(traced.Targets, t.Targets[i].Name)
		}
		if _, n := s.Partition(); n > 0 && !slices.Contains(counts, n) && s.TakesTable(m.Table()) {
			counts = append(counts, n)
		}
	}
	if p, all := span.Place(e, m); all {
		traced.Partitions = []string{"all"}
	} else {
		for _, n := range slices.Sorted(slices.Values(counts)) {
			traced.Partitions = append(traced.Partitions, fmt.Sprintf("%d/%d", p%uint64(n), n))
		}
	}
	t.Mutations = append(t.Mutations, traced)
}
