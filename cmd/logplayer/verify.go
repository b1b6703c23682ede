package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/verify"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func verifyCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare targets' data with the log",
		Long: `Compare targets' data with the log, and print each key that differs.

It takes a snapshot of the target and replays the log up to there, so it may run under load. It
keeps the keys in temporary files, in TMPDIR.

The daemon compares a PostgreSQL target with its source instead, row by row.`,
		Args: cobra.NoArgs,
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringArrayVar(&names, "target", nil, "the `NAME` of a target to verify; may be repeated (default: all)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			status, err := getStatus(cmd.Context(), conn, daemon)
			if err != nil {
				return err
			}
			targets, err := chooseTargets(status.GetTargets(), names)
			if err != nil {
				return err
			}
			var failed []string
			unchecked := 0
			for _, t := range targets {
				if strings.HasPrefix(t.GetUrl(), "delta") {
					fmt.Fprintf(os.Stderr, "%s: not checked, since verify cannot read a Delta table's rows\n", printable(t.GetName()))
					if unchecked++; len(names) > 0 || unchecked == len(targets) {
						failed = append(failed, t.GetName())
					}
					continue
				}
				check := verifyTarget
				if pg.IsURL(t.GetUrl()) {
					check = compareTarget
				}
				if !check(cmd.Context(), conn, t) {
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

// verifyTarget prints what it finds, and reports whether all is well.
func verifyTarget(ctx context.Context, conn *grpc.ClientConn, t *pb.TargetStatus) bool {
	name := printable(t.GetName())
	bar := newProgress("verifying " + name)
	var result verify.Result
	selector, err := rpc.ToSelector(t.GetSelector())
	if err == nil {
		result, err = verify.Run(ctx, verify.Options{
			Log:      txlog.Remote(conn),
			Selector: selector,
			Snapshot: func(take func(*pb.SnapshotResponse) error) error { return snapshotTarget(ctx, conn, t.GetName(), take) },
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
	}
	bar.clear()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, printable(rpc.Plain(err).Error()))
		return false
	}
	fmt.Fprintf(os.Stderr, "%s: at index %d, %s equal to the log, %d different\n", name, result.Index, words.Count(result.Equal, "key"), result.Different)
	if result.Moves > 0 {
		fmt.Fprintf(os.Stderr, "%s: that allows for %s by operators. To list them: logplayer target audit %s\n",
			name, words.Count(result.Moves, "move"), printable(words.Arg(t.GetName())))
	}
	switch result.Start {
	case verify.Trimmed:
		fmt.Fprintf(os.Stderr, "%s: entries 1 to %d are trimmed, so it could not check %s whose value depends on them, "+
			"nor whether a key that only they wrote is missing\n", name, result.Base, words.Count(result.Unchecked, "key"))
	case verify.Moved:
		fmt.Fprintf(os.Stderr, "%s: after such a move, the log cannot tell what it held at index %d, so it could not check %s "+
			"whose value depends on that\n", name, result.Base, words.Count(result.Unchecked, "key"))
	}
	return result.Different == 0
}
