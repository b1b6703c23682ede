package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/verify"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func verifyCommand() *cobra.Command {
	var names []string
	var v verifier
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare targets' data with the log",
		Long: `Compare targets' data with the log, and print each key that differs.

It takes a snapshot of the target and replays the log up to there, so it may run under load. It
keeps the keys in temporary files, in TMPDIR.

The daemon itself compares a PostgreSQL target with its source, row by row. It compares a Delta table with
its source if it holds the source's present rows, and otherwise with the log.

It exits 0 only if all that the targets should have was checked and is right.`,
		Args: cobra.NoArgs,
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringArrayVar(&names, "target", nil, "the `NAME` of a target to verify; may be repeated (default: all)")
	cmd.Flags().BoolVar(&v.allowUnchecked, "allow-unchecked", false, "exit 0 although some data could not be checked, if the rest is right")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		v.flags = connectionFlags(cmd)
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			status, err := getStatus(cmd.Context(), conn, daemon)
			if err != nil {
				return err
			}
			awaitSources(cmd.Context(), conn, status.GetSources())
			status, err = getStatus(cmd.Context(), conn, daemon)
			if err != nil {
				return err
			}
			targets, err := chooseTargets(status.GetTargets(), names)
			if err != nil {
				return err
			}
			var failed []string
			for _, t := range targets {
				if !v.passes(cmd.Context(), conn, status, t) {
					failed = append(failed, t.GetName())
				}
			}
			if failed != nil {
				return fmt.Errorf("not verified: %s", strings.Join(failed, ", "))
			}
			return nil
		})
	}
	return cmd
}

func chooseTargets(all []*pb.TargetStatus, names []string) (chosen []*pb.TargetStatus, err error) {
	for _, name := range names {
		i := slices.IndexFunc(all, func(t *pb.TargetStatus) bool { return t.GetName() == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no target named %q. To list them: logplayer status", name)
		}
		chosen = append(chosen, all[i])
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("the daemon has no targets to verify")
	case len(names) == 0:
		return all, nil
	}
	return chosen, nil
}

// catchUpTime is how long a source or a target has to reach the present, before it counts as behind.
const catchUpTime = time.Minute

// awaitSources waits until the log has what the sources have committed. That also makes each source check its tables
// for migrations, so the next status shows any that it finds.
func awaitSources(ctx context.Context, conn *grpc.ClientConn, sources []*pb.SourceStatus) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	for _, s := range sources {
		if s.GetState() == source.Live {
			_, _ = pb.NewAdminClient(conn).Wait(ctx, &pb.WaitRequest{Sources: []string{s.GetName()}, SourcesOnly: true})
		}
	}
}

// awaitTarget returns once a target has the log up to an index. It does not wait for a halted target, which
// knownProblems reports.
func awaitTarget(ctx context.Context, conn *grpc.ClientConn, t *pb.TargetStatus, index uint64) error {
	switch {
	case t.GetState() == player.Halted, t.Index != nil && t.GetIndex() >= index:
		return nil
	case t.GetState() == player.Paused:
		return fmt.Errorf("it is paused before the log's end. To go on: logplayer target resume %s", words.Arg(t.GetName()))
	case t.GetState() == player.Suspended:
		return fmt.Errorf("it is suspended: %s", t.GetError())
	}
	limited, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	_, err := pb.NewAdminClient(conn).Wait(limited, &pb.WaitRequest{Index: &index, Targets: []string{t.GetName()}})
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return fmt.Errorf("it has not reached index %d within %v. Try again after: logplayer wait", index, catchUpTime)
	}
	return err
}

// An outcome is what a comparison found.
type outcome struct {
	different uint64
	// unchecked says what it could not compare, and why.
	unchecked []string
}

type verifier struct {
	allowUnchecked bool
	flags          string
}

func (v verifier) say(t *pb.TargetStatus, text string) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", printable(t.GetName()), printable(words.Pasteable(text, v.flags)))
}

// passes prints what it finds in one target, and reports whether all is well.
func (v verifier) passes(ctx context.Context, conn *grpc.ClientConn, status *pb.StatusResponse, t *pb.TargetStatus) bool {
	var found outcome
	selector, err := rpc.ToSelector(t.GetSelector())
	if err == nil {
		err = awaitTarget(ctx, conn, t, status.GetLog().GetLast())
	}
	switch {
	case err != nil:
	case t.GetComparedWithSource():
		found, err = v.compareWithSource(ctx, conn, t)
	default:
		found, err = v.compareWithLog(ctx, conn, t, selector)
	}
	problems := knownProblems(status, t, selector)
	if err != nil && !slices.ContainsFunc(problems, func(p string) bool { return strings.HasSuffix(rpc.Plain(err).Error(), p) }) {
		problems = append(problems, rpc.Plain(err).Error())
	}
	for _, problem := range problems {
		v.say(t, problem)
	}
	for _, what := range found.unchecked {
		v.say(t, "could not check "+what)
	}
	if len(problems) > 0 || found.different > 0 {
		return false
	}
	if len(found.unchecked) > 0 && !v.allowUnchecked {
		v.say(t, "nothing that was checked differs. To accept that as enough, add --allow-unchecked")
		return false
	}
	return true
}

// knownProblems returns the reasons why a target is wrong even if it matches all that it was sent.
func knownProblems(status *pb.StatusResponse, t *pb.TargetStatus, selector span.Selector) (problems []string) {
	if t.GetState() == player.Halted {
		problems = append(problems, "it is halted: "+t.GetError())
	}
	for _, s := range status.GetSources() {
		for _, table := range s.GetTables() {
			switch {
			case !selector.TakesTable(table.GetName()) || table.GetState() == source.Live:
			case source.IsBroken(table):
				problems = append(problems, source.Broken(s.GetName(), table).Error())
			case s.GetError() != "":
				return append(problems, fmt.Sprintf("source %s is %s: %s", s.GetName(), s.GetState(), s.GetError()))
			default:
				return append(problems,
					fmt.Sprintf("source %s has yet to copy table %s. To wait for that: logplayer wait --source %[1]s", s.GetName(), table.GetName()))
			}
		}
	}
	return problems
}

func (v verifier) compareWithLog(ctx context.Context, conn *grpc.ClientConn, t *pb.TargetStatus, selector span.Selector) (outcome, error) {
	name := printable(t.GetName())
	bar := newProgress("verifying " + name)
	result, err := verify.Run(ctx, verify.Options{
		Log:      remote.Over(conn),
		Selector: selector,
		Snapshot: func(take func(*pb.SnapshotTargetResponse) error) error {
			return snapshotTarget(ctx, conn, t.GetName(), take)
		},
		Audit: func() (records []*pb.AuditRecord, err error) {
			err = eachRecord(ctx, conn, &pb.AuditRequest{Name: t.GetName(), WithoutEntries: true}, func(r *pb.AuditRecord) error {
				records = append(records, r)
				return nil
			})
			return records, err
		},
		Progress: bar.set,
		Differs: func(table string, key []byte, problem string) {
			bar.clear()
			fmt.Printf("%s: key %q of table %q %s\n", name, key, table, problem)
		},
	})
	bar.clear()
	if grpcstatus.Code(err) == codes.Unimplemented {
		return outcome{unchecked: []string{"its rows, since verify cannot read its kind of store"}}, nil
	}
	if err != nil {
		return outcome{}, err
	}
	v.say(t, fmt.Sprintf("at index %d, %s equal to the log, %d different", result.Index, words.Count(result.Equal, "key"), result.Different))
	if result.Moves > 0 {
		v.say(t, fmt.Sprintf("that allows for %s by operators. To list them: logplayer target audit %s",
			words.Count(result.Moves, "move"), words.Arg(t.GetName())))
	}
	return outcome{uint64(result.Different), result.NotChecked()}, nil
}
