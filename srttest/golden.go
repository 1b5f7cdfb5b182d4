package srttest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/aymanbagabas/go-udiff"
)

// getGoldenPath returns name if it is absolute, and otherwise its path in testdata.
func getGoldenPath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join("testdata", name)
}

// compareGolden returns an error unless actual equals expected, which was read from
// path with the error readErr. Under -update, it writes actual to path instead.
func compareGolden(path, expected string, readErr error, actual string) error {
	switch {
	case isUpdateRequested():
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(actual), 0o644))
	case readErr != nil:
		return fmt.Errorf("%w; go test -update writes it, with:\n%s", readErr, actual)
	case actual != expected:
		return fmt.Errorf("the command did other things than %s says; if that is right, run go test -update:\n%s", path, udiff.Unified(path, "now", expected, actual))
	}
	return nil
}
