package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
)

// completionTimeout is how long a press of Tab may hold up the shell.
const completionTimeout = 2 * time.Second

// addCompletion gives the root its `completion` command. In each command that calls a daemon, target
// names then complete after --target, and as the first argument of a subcommand of `target`.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" { // cobra's own prints its help and succeeds, which a shell would then source
			cmd.Short = "Print the completion script for bash, zsh, fish or powershell"
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("expected bash, zsh, fish or powershell") }
		}
	}
	registerTargets(root)
}

func registerTargets(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		registerTargets(cmd)
		if cmd.Flag("addr") == nil {
			continue
		}
		if cmd.Flag("target") != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc("target", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
				return completeTargets(cmd, nil, prefix)
			}))
		}
		if parent.Name() == "target" {
			cmd.ValidArgsFunction = completeTargets
		}
	}
}

// completeTargets offers the daemon's targets, with their states, as the first argument of a command
// that has daemonFlag.
func completeTargets(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	daemon, ok := cmd.Flag("addr").Value.(*address)
	if !ok || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	err := daemon.withConn(func(conn *grpc.ClientConn) error {
		status, err := getStatus(ctx, conn, daemon)
		for _, t := range status.GetTargets() {
			// A tab or a newline would break the list, and an escape would reach the terminal.
			if name := t.GetName(); strings.HasPrefix(name, prefix) && name == printable(name) {
				names = append(names, cobra.CompletionWithDesc(name, printable(t.GetState())))
			}
		}
		return err
	})
	if err != nil {
		cobra.CompErrorln(printable(err.Error()))
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
