package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// completionTimeout is how long a press of Tab may hold up the shell.
const completionTimeout = 2 * time.Second

// addCompletion gives the root its `completion` command. In each command that calls a daemon, target
// names then complete after --target, and as the first argument of a subcommand of `target`.
// So do the names of sources, and those of their tables for `source recopy` and `route`.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		// Without a shell's name, cobra's command prints its help and succeeds, and a shell would then source that
		// text.
		if cmd.Name() == "completion" {
			cmd.Short = "Print the completion script for bash, zsh, fish or powershell"
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("expected bash, zsh, fish or powershell") }
		}
	}
	registerNames(root)
}

func registerNames(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		registerNames(cmd)
		if cmd.Flag("addr") == nil {
			continue
		}
		for kind, list := range map[string]lister{"target": listTargets, "source": listSources} {
			if cmd.Flag(kind) != nil {
				complete := func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
					return list.complete(cmd, nil, prefix)
				}
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(kind, complete))
			}
			if parent.Name() == kind {
				cmd.ValidArgsFunction = list.complete
			}
		}
		switch cmd.Name() {
		case "recopy":
			cmd.ValidArgsFunction = lister(listSourcesThenTables).complete
		case "route":
			cmd.ValidArgsFunction = lister(listTables).complete
		}
	}
}

// A lister offers the names that can follow some arguments.
type lister func(status *pb.StatusResponse, args []string, offer func(named))

type named interface {
	GetName() string
	GetState() string
}

func offerEach[T named](items []T, wanted bool, offer func(named)) {
	for i := 0; wanted && i < len(items); i++ {
		offer(items[i])
	}
}

func listTargets(status *pb.StatusResponse, args []string, offer func(named)) {
	offerEach(status.GetTargets(), len(args) == 0, offer)
}

func listSources(status *pb.StatusResponse, args []string, offer func(named)) {
	offerEach(status.GetSources(), len(args) == 0, offer)
}

func listTables(status *pb.StatusResponse, args []string, offer func(named)) {
	for _, s := range status.GetSources() {
		offerEach(s.GetTables(), len(args) == 0, offer)
	}
}

func listSourcesThenTables(status *pb.StatusResponse, args []string, offer func(named)) {
	listSources(status, args, offer)
	for _, s := range status.GetSources() {
		offerEach(s.GetTables(), len(args) > 0 && args[0] == s.GetName(), offer)
	}
}

// complete asks the daemon of a command that has daemonFlag, and gives each name with its state.
func (list lister) complete(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	daemon, ok := cmd.Flag("addr").Value.(*address)
	if !ok {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	err := daemon.withConn(func(conn *grpc.ClientConn) error {
		status, err := getStatus(ctx, conn, daemon)
		list(status, args, func(item named) {
			// A tab or a newline would break the list, and an escape would reach the terminal.
			if name := item.GetName(); strings.HasPrefix(name, prefix) && name == printable(name) {
				names = append(names, cobra.CompletionWithDesc(name, printable(item.GetState())))
			}
		})
		return err
	})
	if err != nil {
		cobra.CompErrorln(printable(err.Error()))
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
