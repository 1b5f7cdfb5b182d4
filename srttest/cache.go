package srttest

import (
	"os"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/assertion/testcache"
	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/host"
)

// addCacheInputs tells go test what the commands of a box with these options can depend on.
func addCacheInputs(o assertion.Options) error {
	files, _ := host.FindCLI("") // Require has found it.
	if o.Settings != nil {
		files = append(files, o.Settings.Sources...)
	}
	for _, path := range files {
		testcache.AddFile(path)
	}
	forwarded := slices.DeleteFunc(environ.ListNames(os.Environ()), func(name string) bool { return !environ.IsForwarded(o.AllowEnv, name) })
	testcache.AddVariables(slices.Concat(forwarded, o.AllowEnv, []string{"TZ", "LANG", "LC_ALL"}))
	// go test cannot watch for a new variable that matches a pattern.
	if strings.ContainsAny(strings.Join(o.AllowEnv, ""), "*?[") {
		return testcache.Disable()
	}
	return testcache.AddModule()
}
