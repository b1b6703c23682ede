package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/salvage"
)

func logCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check DIR",
		Short: "Read the whole log in a data folder, and report damage",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return checkLog(cmd.Context(), args[0], func(*salvage.Report) error {
				return fmt.Errorf("the log is damaged. Restore it from a backup, or see what a repair would lose: logplayer log repair %s", args[0])
			})
		},
	}
	var yes bool
	repair := &cobra.Command{
		Use:   "repair DIR",
		Short: "Cut a damaged log down to what is sound, and keep a copy of the rest",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return checkLog(cmd.Context(), args[0], func(r *salvage.Report) error { return repairLog(r, yes) })
		},
	}
	repair.Flags().BoolVar(&yes, "yes", false, "accept the loss; without it, nothing is changed")
	return group("log", "Check or repair the log of a stopped daemon", check, repair)
}

// checkLog checks the log in a folder and prints the result. If the log is damaged, it calls damaged while it still
// holds the folder's lock.
func checkLog(ctx context.Context, dir string, damaged func(*salvage.Report) error) error {
	if info, err := os.Stat(filepath.Join(dir, config.LogFolder)); err == nil && info.IsDir() {
		dir = filepath.Join(dir, config.LogFolder)
	}
	folder, err := disk.Lock(dir)
	if errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("%w. Stop the daemon first", err)
	} else if err != nil {
		return err
	}
	defer folder.Close()
	bar := newProgress("checking")
	bar.bytes = true
	report, err := salvage.Check(ctx, folder, bar.set)
	bar.clear()
	if err != nil {
		return err
	}
	for _, d := range report.Damage {
		fmt.Printf("%s, offset %d: %s\n", printable(d.Path), d.Offset, d.Cause)
	}
	if report.Damage != nil {
		return damaged(report)
	}
	fmt.Printf("The log is sound, with %s.\n", describeRange(report))
	if report.Torn > 0 {
		fmt.Printf("A crash left %d bytes of an unfinished write, which the next start will cut off.\n", report.Torn)
	}
	return nil
}

func describeRange(r *salvage.Report) string {
	if r.Base == r.End {
		return "no entries"
	}
	return fmt.Sprintf("entries %d to %d", r.Base+1, r.End)
}

func repairLog(r *salvage.Report, yes bool) error {
	if !r.Sound {
		return errors.New("no segment is sound, so a repair could keep nothing. Restore the log from a backup")
	}
	fmt.Printf("A repair keeps %s.\n", describeRange(r))
	if r.LosesStart {
		fmt.Printf("It loses the entries up to %d. A target that lacks any of them will halt.\n", r.Base)
	}
	if r.LosesEnd {
		count := "an unknown number"
		if r.Newest > r.End {
			count = fmt.Sprint("at least ", r.Newest-r.End)
		}
		fmt.Printf("It loses all entries after %d, which are %s, though producers were told that they were durable. "+
			"A target that has any of them will halt.\n", r.End, count)
	}
	if r.Headless {
		fmt.Println("Without the head, it cannot tell whether there were later entries. A target that has any will halt.")
	}
	if !yes {
		return errors.New("nothing was changed. To repair the log, add --yes")
	}
	copies, err := r.Repair()
	if err != nil {
		return err
	}
	fmt.Printf("Repaired. The files as they were are in %s\n", printable(copies))
	return nil
}
