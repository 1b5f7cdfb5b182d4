package wrap

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// bwrapArity says how many arguments each known option takes.
var bwrapArity = map[string]int{
	"--new-session": 0, "--die-with-parent": 0, "--disable-userns": 0,
	"--unshare-net": 0, "--unshare-pid": 0, "--unshare-user": 0, "--unshare-ipc": 0, "--unshare-uts": 0,
	"--cap-drop": 1, "--cap-add": 1, "--setenv": 2, "--unsetenv": 1,
	string(Bind): 2, string(ReadOnly): 2, string(Tmpfs): 1, string(Dev): 1, string(Proc): 1, string(RemountReadOnly): 1,
}

func parseBwrap(words []string, script string) (*Wrap, error) {
	w := &Wrap{Program: words[0]}
	words = words[1:]
	for !slices.Equal(words, []string{"--"}) {
		if len(words) == 0 {
			return nil, errors.New("bwrap arguments lack the terminator --")
		}
		arity, known := bwrapArity[words[0]]
		if !known || len(words) <= arity {
			return nil, fmt.Errorf("bwrap arguments have the unknown option %q", words[0])
		}
		w.addOption(words[:1+arity])
		words = words[1+arity:]
	}
	if err := w.CheckIsolation(); err != nil {
		return nil, err
	}
	return w, w.parseScript(script)
}

// CheckIsolation returns an error unless w has bubblewrap make every namespace that a sandbox needs.
func (w *Wrap) CheckIsolation() error {
	for _, required := range []string{"--unshare-net", "--unshare-pid", "--unshare-user"} {
		if !slices.Contains(w.Flags, required) {
			return fmt.Errorf("bwrap arguments lack required option %s", required)
		}
	}
	return nil
}

func (w *Wrap) addOption(words []string) {
	switch op := Op(words[0]); op {
	case "--setenv":
		w.setVariable(words[1], words[2])
	case "--unsetenv":
		w.Unset = append(w.Unset, words[1])
	case Bind, ReadOnly:
		w.Mounts = append(w.Mounts, Mount{Op: op, Source: words[1], Dest: words[2], Substitute: classifySubstitute(words[1], words[2])})
	case Tmpfs, Dev, Proc, RemountReadOnly:
		w.Mounts = append(w.Mounts, Mount{Op: op, Dest: words[1]})
	default:
		w.Flags = append(w.Flags, words...)
	}
}

// classifySubstitute classifies a bind mount by the names that srt gives its substitute files.
func classifySubstitute(source, dest string) Substitute {
	switch {
	case source == dest:
		return NoSubstitute
	case source == "/dev/null":
		return Unreadable
	case strings.HasPrefix(path.Base(source), "claude-empty-"):
		return EmptyDir
	case strings.HasSuffix(source, ".fake"):
		return Mask
	}
	return NoSubstitute
}

// knownPrelude is the SHA-256 of the lines before the last in srt's script, as
// preludeSum normalises them. They start two socat relays and wait for them,
// and the caller does that work instead. A newer srt could harden the sandbox
// in those lines, so any others are refused rather than dropped.
const knownPrelude = "7e098c4bf81ba8e8bb82d474146085fcc7daa5b2cc7cbfee7149ffc9b0099d62"

// These match the parts of a prelude that differ between hosts.
var (
	socatPath  = lazy.Regexp(`(\{|exec) ('[^'\n]*'|[\w/.+@-]+) TCP`)
	socketPath = lazy.Regexp(`UNIX-CONNECT:/[^;&|\n]*?\.sock`)
)

func hashPrelude(prelude string) string {
	prelude = socatPath().ReplaceAllString(prelude, "$1 socat TCP")
	sum := sha256.Sum256([]byte(socketPath().ReplaceAllString(prelude, "UNIX-CONNECT:")))
	return hex.EncodeToString(sum[:])
}

// parseScript finds the seccomp helper on the script's last line.
func (w *Wrap) parseScript(script string) error {
	shell, err := shlex.Split(script)
	if err != nil || len(shell) != 3 {
		return errors.New("bwrap script is not one shell command")
	}
	end := strings.LastIndexByte(shell[2], '\n') + 1
	if sum := hashPrelude(shell[2][:end]); sum != knownPrelude {
		return fmt.Errorf("bwrap script has steps that this srtkit does not know (%s)", sum)
	}
	last, err := shlex.Split(shell[2][end:])
	if err != nil || slices.Equal(last, []string{"eval", command}) {
		return err
	}
	for len(last) > 4 && strings.Contains(last[0], "=") {
		w.HelperEnv = append(w.HelperEnv, last[0])
		last = last[1:]
	}
	if len(last) != 4 || last[2] != "-c" || last[3] != command {
		return errors.New("bwrap script does not end in the seccomp helper")
	}
	w.Helper = last[0]
	return nil
}
