package probe

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/srtkit/srtkit/internal/base/environ"
)

const execMarker = "srtkit-exec"

// ScriptHome is the HOME that testscript gives a script. It does not exist.
const ScriptHome = "/no-home"

// DefaultsVar holds the result of EncodeDefaults for ExecCommand. A file would be readable in other sandboxes.
const DefaultsVar = "SRTKIT_INTERNAL_DEFAULTS"

// EncodeDefaults returns the value of DefaultsVar for a list of NAME=value.
func EncodeDefaults(env []string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Join(env, "\x00")))
}

// ExecCommand returns a command line that becomes line, in the same process. It first adds
// the variables in DefaultsVar where its own environment lacks them. ScriptHome counts as no value.
func ExecCommand(line []string) []string {
	return append([]string{getExecutable(), execMarker}, line...)
}

// execWithDefaults returns only with an error.
func execWithDefaults(line []string) error {
	const ttyinFD = 3 // where testscript passes the terminal of ttyin
	if term.IsTerminal(ttyinFD) && !term.IsTerminal(0) {
		return errors.New("ttyin without -stdin is not supported: a sandbox gets a terminal only through a standard descriptor")
	}
	defaults, err := base64.StdEncoding.DecodeString(os.Getenv(DefaultsVar))
	if err != nil {
		return fmt.Errorf("decode %s: %w", DefaultsVar, err)
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return entry == "HOME="+ScriptHome || strings.HasPrefix(entry, DefaultsVar+"=")
	})
	return syscall.Exec(line[0], line, environ.Merge(strings.Split(string(defaults), "\x00"), env))
}
