// Package version tells which build this is.
package version

import "runtime/debug"

// String returns the version that Go stamped into the binary: a tag, or else one made from the commit.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
