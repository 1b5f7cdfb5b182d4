// Package testcache tells go test about the inputs of a test that it cannot see.
//
// The os package logs each file and variable that the test process uses, and cmd/go
// reuses a result until one of them changes: see computeTestInputsID in
// cmd/go/internal/test. A sandboxed process writes no such log.
package testcache

import (
	"cmp"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// maxModuleEntries bounds the walk of a module. A larger module's tests are not cached.
const maxModuleEntries = 50_000

// PackageDir is the directory of the package under test. It is read before any test can change the working directory.
var PackageDir, _ = os.Getwd()

// GetModuleRoot returns the directory of the module under test, or "".
var GetModuleRoot = sync.OnceValue(func() string { return paths.FindRoot(PackageDir, "go.mod") })

// getLogPath returns the file that go test reads the inputs from, or "" if it will not cache the result.
func getLogPath() string {
	logFlag := flag.Lookup("test.testlogfile")
	if logFlag == nil {
		return ""
	}
	return logFlag.Value.String()
}

// Disable keeps go test from caching the package's result.
var Disable = sync.OnceValue(func() error {
	path := getLogPath()
	if path == "" {
		return nil
	}
	// The testing package goes on writing to the moved file, and cmd/go rejects a log without
	// its header. The file keeps its name, by which package privatefd finds its descriptor.
	dir, err := os.MkdirTemp(filepath.Dir(path), "uncached")
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(path, filepath.Join(dir, filepath.Base(path))), os.WriteFile(path, []byte("# not cacheable\n"), 0o666))
})

// AddModule makes every file of the module an input. No sandbox reports a stat or
// the look-up of a missing file, so a record of what was opened would not be enough.
var AddModule = sync.OnceValue(func() error {
	root := GetModuleRoot()
	if getLogPath() == "" {
		return nil
	}
	entryCount := 0
	// The separator has a root that is a symbolic link followed.
	err := filepath.WalkDir(root+string(filepath.Separator), func(path string, _ fs.DirEntry, err error) error {
		entryCount++
		switch {
		case root == "" || entryCount > maxModuleEntries || strings.Contains(path, "\n"): // The log has no escapes.
			return errors.ErrUnsupported
		case strings.HasSuffix(path, "/.git/objects"):
			return fs.SkipDir
		case filepath.Base(path) != ".git": // Each git status changes that directory's time.
			_, _ = os.Lstat(path) // The call is logged.
		}
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return Disable()
	}
	return nil
})

// AddFile makes the file at path an input, even if it is outside the module.
func AddFile(path string) {
	self, _ := os.Executable() // go test removes it after each run.
	if path != "" && path != self && getLogPath() != "" {
		_, _ = os.Stat(GetTrackedPath(path)) // The call is logged.
	}
}

// GetTrackedPath spells path so that cmd/go checks it. It checks only paths that
// start with the module's root, and does not clean them first.
func GetTrackedPath(path string) string {
	absolute, _ := filepath.Abs(path) // Without a working directory, this names the root.
	root := cmp.Or(GetModuleRoot(), PackageDir)
	return root + strings.Repeat("/..", strings.Count(paths.ResolveExisting(root), "/")) + absolute
}

// AddVariables makes inputs of the environment variables called names.
func AddVariables(names []string) {
	for _, name := range names {
		_ = os.Getenv(name) // The call is logged.
	}
}
