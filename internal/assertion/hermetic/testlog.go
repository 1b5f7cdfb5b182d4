package hermetic

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/testcache"
)

// A testLog is the testing package's record of the variables and files that
// tests used. go test caches a result until one of them changes.
type testLog []byte

// readLog follows no link out of the box, which the tests could write.
func readLog(box, path string) (testLog, error) {
	root, err := os.OpenRoot(box)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	log, err := root.ReadFile(strings.TrimPrefix(path, box+string(filepath.Separator)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return log, err
}

// listReadVariables returns those of names that the tests looked up in their environment.
func (l testLog) listReadVariables(names []string) (asked []string) {
	for line := range strings.Lines(string(l)) {
		name, isGetenv := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "getenv ")
		if isGetenv && slices.Contains(names, name) && !slices.Contains(asked, name) {
			asked = append(asked, name)
		}
	}
	return asked
}

// writeTestLog gives go test the log that it asked for, with the policy's files as inputs too.
func (s *suite) writeTestLog(log testLog) error {
	path := getFlagValue("test.testlogfile")
	if path == "" || len(log) == 0 {
		return nil
	}
	for _, source := range s.options.Settings.Sources {
		log = fmt.Appendf(log, "open %s\n", testcache.GetTrackedPath(source))
	}
	return os.WriteFile(path, log, 0o666)
}
