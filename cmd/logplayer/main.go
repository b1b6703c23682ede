// Command logplayer delivers a transaction log to many stores, in order and exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	code := run(ctx)
	stop()
	os.Exit(code)
}

// A usageError means that the command line itself is wrong. The exit code is then 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, c := range commands {
		names = append(names, c.Name())
	}
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return usagef("expected %s", strings.Join(names, " or ")) }
	cmd.AddCommand(commands...)
	return cmd
}

func run(ctx context.Context) (exitCode int) {
	started := false // errors before this are cobra's, about flags and arguments
	root := &cobra.Command{
		Use:           "logplayer",
		Short:         "Deliver a transaction log to many stores, in order and exactly once",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			// An empty value usually comes from an unset shell variable, and a negative duration from a typo.
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if value := f.Value.String(); value == "" || f.Value.Type() == "duration" && value[0] == '-' {
					err = fmt.Errorf("--%s cannot be %q", f.Name, value)
				}
			})
			started = err == nil
			return err
		},
	}
	cobra.EnableCommandSorting = false
	root.AddCommand(
		demoCommand(), serveCommand(), shardCommand(), tableCommand(), appendCommand(), readCommand(),
		statusCommand(), traceCommand(), routeCommand(), waitCommand(), dumpCommand(), getCommand(),
		verifyCommand(), benchCommand(), logCommand(), checkShardCommand(), targetCommand(), sourceCommand(), cutoverCommand(),
		producerCommand(), drainCommand(), reloadCommand(), backupCommand(), restoreCommand(), doctorCommand(),
	)
	addVersion(root)
	addCompletion(root)
	if len(os.Args) == 1 {
		fmt.Fprint(os.Stderr, root.Short, "\n\n", root.UsageString())
		return 2
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	text := err.Error()
	for _, arg := range os.Args[1:] { // cobra repeats what it does not understand
		_, value, _ := strings.Cut(arg, "=")
		text = rpc.HideIn(rpc.HideIn(text, arg), value)
	}
	text = strings.TrimSpace(strings.NewReplacer("\n\n", ". ", "\n\t", " ", "\n", " ").Replace(text))
	text = printable(words.Pasteable(text, connectionFlags(cmd)))
	if _, wrongUsage := errors.AsType[usageError](err); wrongUsage || !started {
		fmt.Fprintf(os.Stderr, "logplayer: %s (see %s --help)\n", text, cmd.CommandPath())
		return 2
	}
	fmt.Fprintln(os.Stderr, "logplayer:", text)
	return 1
}
