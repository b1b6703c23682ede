package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/demo"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run bank transfers over three shards, kill processes, and check every balance",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), binary, os.Stdout)
		},
	}
}
