package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/storage/archive"
)

func restoreCommand() *cobra.Command {
	var dir string
	var check bool
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a daemon's or a shard's data folder from a backup",
		Long: "Make a daemon's or a shard's data folder from a backup, which may be gzipped. FILE may be - for standard input.\n" +
			"The folder must have no log, operator state or store.",
		Example: "  logplayer restore log.tar --data ./data\n  logplayer restore kv-0.tar.gz --check",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&dir, "data", "", "the `DIR` to restore into")
	cmd.Flags().BoolVar(&check, "check", false, "only verify the backup, and say what it holds")
	cmd.MarkFlagsOneRequired("data", "check")
	cmd.MarkFlagsMutuallyExclusive("data", "check")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !check && dir == "" {
			return usagef("expected --data DIR or --check")
		}
		file, name, err := openBackup(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if check {
			return checkBackup(cmd, file, name)
		}
		return restore(cmd, file, name, dir)
	}
	return cmd
}

func openBackup(path string) (file *os.File, name string, err error) {
	if path != "-" {
		file, err = os.Open(path)
		return file, path, err
	}
	if isTerminal(os.Stdin) {
		return nil, "", usagef("standard input is a terminal. Name a file, or send one through a pipe")
	}
	return os.Stdin, "standard input", nil
}

func checkBackup(cmd *cobra.Command, file *os.File, name string) error {
	bar := newProgress("checking")
	bar.bytes = true
	m, err := archive.Check(cmd.Context(), file, bar.set)
	bar.clear()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	fmt.Printf("The backup is sound. It holds %s.\n", describeBackup(m))
	return nil
}

func restore(cmd *cobra.Command, file *os.File, name, dir string) error {
	owner, foreign := otherOwner(dir, os.Geteuid())
	bar := newProgress("restoring")
	bar.bytes = true
	m, err := archive.Restore(cmd.Context(), file, dir, bar.set)
	bar.clear()
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", name, err)
	}
	dir = printable(words.Arg(dir))
	fmt.Fprintf(os.Stderr, "Restored %s, into %s.\n%s\n", describeBackup(m), dir, nextStep(m))
	if foreign {
		fmt.Fprintf(os.Stderr, "Warning: only user %d can read the restored files, but their folder is that of user %d. "+
			"If LogPlayer runs as that user: chown -R %[2]d %s\n", os.Geteuid(), owner, dir)
	}
	return nil
}

func describeBackup(m *archive.Manifest) string {
	return printable(m.String()) + ", as of " + m.Time.Format(time.RFC3339)
}

func nextStep(m *archive.Manifest) string {
	switch {
	case m.Kind == archive.Shard:
		return "Start the shard on that folder, or the daemon if it is a bolt:// target's. " +
			"It catches up by itself if the log still reaches back that far, and halts if not."
	case m.Log == nil:
		return "Start the daemon on that folder. What operators did after the backup is forgotten."
	}
	return fmt.Sprintf("Start the daemon on that folder. What was appended after index %d is not in this log: "+
		"a target that is past that index will halt, and logplayer status will say how to fix it .", m.Log.End)
}

// otherOwner returns the owner of a folder, or of its nearest existing parent, and reports whether that is another
// user. A parent that belongs to root does not count, since any user's folder may be made there.
func otherOwner(dir string, user int) (uid int, other bool) {
	for path := dir; ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil {
			uid = int(info.Sys().(*syscall.Stat_t).Uid)
			return uid, uid != user && (uid != 0 || path == dir)
		} else if path == filepath.Dir(path) {
			return 0, false
		}
	}
}
