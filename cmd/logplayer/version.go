package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/base/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this binary",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Print(versionLine())
			return err
		},
	}
}

func versionLine() string { return "logplayer " + version.Long() + "\n" }

// addVersion gives the root a `version` and a --version, which print the same.
func addVersion(root *cobra.Command) {
	root.AddCommand(versionCommand())
	root.Version = versionLine()
	root.SetVersionTemplate("{{.Version}}")
}
