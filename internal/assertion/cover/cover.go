// Package cover adds the coverage data of other processes to that of the running test binary.
//
// go test reads every pair of covmeta and covcounters files in -test.gocoverdir whose name contains
// the hash of the test binary's own metadata: see ProcessCoverTestDir in internal/coverage/cfile.
// So another binary's files are copied there under a name that has both hashes.
package cover

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// Variable names the directory to which a program built with -cover writes.
const Variable = "GOCOVERDIR"

const (
	emitMarker  = "srtkit-emit-coverage"
	maxFileSize = 256 << 20
)

var dataFileName = lazy.Regexp(`^(covmeta|covcounters)\.([0-9a-f]{32})((?:\.\d+\.\d+)?)$`)

// GetOutputDir returns the directory from which go test collects coverage data, or "".
func GetOutputDir() string {
	dirFlag := flag.Lookup("test.gocoverdir")
	if dirFlag == nil || testing.CoverMode() == "" {
		return ""
	}
	return dirFlag.Value.String()
}

// No API returns a test binary's hash, but the binary writes its metadata if it exits after
// its init functions. With emitMarker, it exits when testing.MainStart defines the first
// flag, before TestMain: package flag prints an error for the redefinition.
func init() {
	if len(os.Args) == 2 && os.Args[1] == emitMarker && flag.Lookup("test.short") == nil {
		flag.Bool("test.short", false, "")
		flag.CommandLine.SetOutput(exitingWriter{})
	}
}

type exitingWriter struct{}

func (exitingWriter) Write([]byte) (int, error) {
	os.Exit(0)
	return 0, nil
}

// getOwnMetadata returns the hash and the counter mode of this binary's metadata.
var getOwnMetadata = sync.OnceValues(func() (metadata, error) {
	dir, err := os.MkdirTemp("", "srttest-cover")
	if err != nil {
		return metadata{}, err
	}
	defer os.RemoveAll(dir)
	self, _ := os.Executable() // An empty path fails to start.
	cmd := exec.Command(self, emitMarker)
	cmd.Env = append(cmd.Environ(), Variable+"="+dir, "GORACE=atexit_sleep_ms=0")
	output, err := cmd.CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(dir, "covmeta.*"))
	if len(files) == 0 {
		if err != nil {
			err = fmt.Errorf("get the test binary's coverage metadata: %w: %s", err, output)
		}
		return metadata{}, err // No package of this binary is instrumented.
	}
	data, err := os.ReadFile(files[0])
	return metadata{strings.TrimPrefix(filepath.Base(files[0]), "covmeta."), getMode(data)}, err
})

type metadata struct {
	hash string
	mode byte
}

// getMode returns MetaFileHeader.CMode, or 0 if data is not a metadata file.
func getMode(data []byte) byte {
	const modeOffset = 48
	if len(data) <= modeOffset || !bytes.HasPrefix(data, []byte("\x00cvm")) {
		return 0
	}
	return data[modeOffset]
}

// Merge copies the coverage files in dir, which a sandbox has written, to GetOutputDir.
func Merge(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) == 0 || GetOutputDir() == "" {
		return err
	}
	own, err := getOwnMetadata()
	if err != nil {
		return err
	}
	return mergeFiles(dir, entries, GetOutputDir(), own)
}

func mergeFiles(dir string, entries []fs.DirEntry, outputDir string, own metadata) (err error) {
	for _, entry := range entries {
		match := dataFileName().FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		kind, hash, suffix := match[1], match[2], match[3]
		data, readErr := privatefd.ReadRegular(filepath.Join(dir, entry.Name()), maxFileSize)
		if readErr != nil {
			return readErr
		}
		if kind == "covmeta" && own.hash != "" && getMode(data) != own.mode {
			// Counters without metadata are ignored.
			err = errors.Join(err, fmt.Errorf("a program's coverage mode differs from the test's; build it with -covermode=%s", testing.CoverMode()))
			continue
		}
		if own.hash != "" && hash != own.hash {
			hash += "-" + own.hash
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(outputDir, kind+"."+hash+suffix), data, 0o644))
	}
	return err
}
