// Package version tells which build of srtkit is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

const module = "github.com/srtkit/srtkit"

// FormatLine returns what a program prints for -version.
func FormatLine(program string) string {
	return fmt.Sprintf("%s %s %s %s/%s", program, getModuleVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// getModuleVersion returns the module's version, which go takes from the tag or the commit.
func getModuleVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(devel)"
	}
	// As a tool of another module, srtkit may be listed among the dependencies.
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == module && m.Version != "" {
			return m.Version
		}
	}
	return "(devel)"
}
