package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/tool/demo"
)

func demoCommand() *cobra.Command {
	cmd := scenarioCommand("demo", "Run bank transfers over three shards, kill processes, and check every balance", demo.Run)
	cmd.AddCommand(scenarioCommand("postgres", "Shard a PostgreSQL database under pgbench, kill processes, and compare every table", demo.Postgres))
	return cmd
}

func scenarioCommand(name, short string, scenario func(ctx context.Context, binary string, out io.Writer) error) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			return scenario(cmd.Context(), binary, os.Stdout)
		},
	}
}
