package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func sourceCommand() *cobra.Command {
	recopy := actCommand(pb.Action_ACTION_RECOPY, "recopy NAME [TABLE]...", "Copy tables of a source again, by default all",
		"It repairs a table that has diverged. A source that has lost its slot or its place in the history starts over, which needs --yes.")
	drop := actCommand(pb.Action_ACTION_DROP_SOURCE, "drop NAME", "Stop a source, and remove its slot and publication",
		"Do this before a PostgreSQL source leaves the config, or its server keeps WAL for it for ever.")
	var file string
	drop.Flags().StringVar(&file, "config", "", "take the source from this `FILE`, and ask no daemon")
	throughDaemon := drop.RunE
	drop.RunE = func(cmd *cobra.Command, args []string) error {
		if file == "" {
			return throughDaemon(cmd, args)
		}
		return dropWithoutDaemon(cmd, file, args[0])
	}
	return group("source", "Prepare a source's database, copy its tables again, or drop its slot", prepareCommand(), recopy, drop)
}

func dropWithoutDaemon(cmd *cobra.Command, file, name string) error {
	c, err := config.Load(file, all.Connectors)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(c.Sources, func(s source.Config) bool { return s.Name == name })
	if i < 0 {
		return fmt.Errorf("%s has no source named %q", file, name)
	}
	confirmed, _ := cmd.Flags().GetBool("yes") // actCommand has added it
	if confirmed {
		if err := c.Sources[i].DropObjects(cmd.Context()); err != nil {
			return err
		}
	}
	return printOutcome(cmd, &pb.ActResponse{Description: c.Sources[i].DropEffect(), Done: confirmed})
}
