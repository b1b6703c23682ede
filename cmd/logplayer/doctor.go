package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ops/doctor"
)

func doctorCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a config against this machine, the sources and the targets, and change nothing",
		Long: "Check what serve would meet with the same flags: ports, the data folder and its disk, certificates, tokens,\n" +
			"the log, each source and target, and partitions without one. Run it as the daemon's user. It exits 1 on a fault,\n" +
			"which each critical problem of a daemon that already runs is too.",
		Example: "  logplayer doctor --config logplayer.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := f.config()
			if _, wrongUsage := errors.AsType[usageError](err); wrongUsage {
				return err
			} else if err != nil {
				return printFindings(doctor.ConfigFailure(err), "")
			}
			found := doctor.Examine(cmd.Context(), c)
			if cmd.Context().Err() != nil { // every server would seem to be down
				return context.Cause(cmd.Context())
			}
			return printFindings(found, config.AddrFlag(c.Listen))
		},
	}
	f.register(cmd)
	return cmd
}

func printFindings(found []exam.Finding, flags string) error {
	count := map[exam.Level]int{}
	for _, f := range found {
		count[f.Level]++
		fmt.Printf("%-8s %s: %s\n", f.Level, printable(f.Subject), printable(f.Text))
		if f.Remedy != "" {
			fmt.Printf("%-8s → %s\n", "", printable(words.Pasteable(f.Remedy, flags)))
		}
	}
	warnings := words.Count(count[exam.Warning], "warning")
	if faults := count[exam.Fault]; faults > 0 {
		return fmt.Errorf("found %s and %s", words.Count(faults, "fault"), warnings)
	}
	fmt.Printf("\nNo faults, and %s.\n", warnings)
	return nil
}
