// Package version tells which build this is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamp is set by the linker for a package or an image, so that the binary agrees with its label.
var stamp string

// String returns the version of the package that the binary came in. Without one, it returns what Go
// stamped into the binary: a tag, or else a version made from the commit.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Long adds the compiler and the platform.
func Long() string {
	return fmt.Sprintf("%s %s %s/%s", String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
