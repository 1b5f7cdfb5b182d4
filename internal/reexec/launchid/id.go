// Package launchid tells a new copy of this executable why it was started.
//
// A launcher's ID is encoded in its executable path, because callers overwrite Args and Env. The path resolves
// to the caller's own executable, and encodes numbers in redundant "./" and "/" elements, so that no file has
// to be created, protected or removed.
package launchid

import (
	"os"
	"path"
	"strconv"
	"syscall"
)

// SocketPrefix starts the abstract address of a broker on Linux.
const SocketPrefix = "@srtkit-"

// An ID identifies the command that a launcher represents.
type ID struct {
	Caller  int // process ID
	Broker  int // which of the caller's brokers
	Program int // which of the broker's programs; 0 if the path was cleaned

	// Dir holds the broker's socket, where that is a file. It is absolute and has no links.
	Dir string
}

// Variables in the environment of the processes that srtkit starts.
const (
	RoleVar = "SRTKIT_INTERNAL_ROLE" // "agent", "guard", "mounter" or "group-probe"
	JobVar  = "SRTKIT_INTERNAL_JOB"  // what the caller has prepared for a launcher
)

// init refuses to run a set-user-ID copy of this executable in any role, since an agent executes whatever it
// is sent.
func init() {
	if _, launcher := GetCurrent(); (launcher || os.Getenv(RoleVar) != "") && hasGainedPrivileges() {
		_, _ = os.Stderr.WriteString("srtexec: a program that is set-user-ID, set-group-ID or has file capabilities cannot run sandboxes\n")
		syscall.Exit(125)
	}
}

// HasRole reports whether RoleVar is set to role.
func HasRole(role string) bool { return os.Getenv(RoleVar) == role }

// BuildEnv returns the environment for a copy of this executable.
func BuildEnv(extra ...string) []string {
	// These processes only wait, and start sooner with one P.
	return append(GetLoaderEnv(), append(extra, "GOMAXPROCS=1")...)
}

// GetLoaderEnv returns the caller's library paths, made safe for any working directory.
func GetLoaderEnv() (env []string) {
	for _, name := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+removeRelativeEntries(value))
		}
	}
	return env
}

// removeRelativeEntries returns the search path list without its relative entries, which resolve against a
// directory that a sandbox may have written.
func removeRelativeEntries(list string) (kept string) {
	for start, i := 0, 0; i <= len(list); i++ {
		if i == len(list) || list[i] == ':' || list[i] == ';' {
			if i > start && list[start] == '/' {
				kept += ":" + list[start:i]
			}
			start = i + 1
		}
	}
	return kept[min(1, len(kept)):]
}

// GetCurrent returns the launch ID that this process was started with.
func GetCurrent() (ID, bool) {
	if t, ok := Parse(getExecPath()); ok || len(os.Args) == 0 {
		return t, ok
	}
	return Parse(os.Args[0])
}

// encodeByName encodes t as a prefix of the executable's path. It relies on "/.." being "/", and descends to
// t.Dir and back.
func (t ID) encodeByName() string {
	self, _ := os.Executable()
	detour := t.Dir
	for _, c := range t.Dir {
		if c == '/' {
			detour += "/.."
		}
	}
	return "/../" + encodeNumber(t.Caller) + "../" + encodeNumber(t.Broker) + "../" + encodeNumber(t.Program) + ".." + detour + path.Clean(self)
}

func parseByName(path string) (t ID, ok bool) {
	s := scanner{path}
	ok = s.consumePrefix("/../")
	for _, n := range []*int{&t.Caller, &t.Broker, &t.Program} {
		*n = s.decodeNumber()
		ok = ok && s.consumePrefix("../")
	}
	for i := range len(s.rest) {
		if (&scanner{s.rest[i:]}).consumePrefix("/../") {
			t.Dir = "/" + s.rest[:i]
			break
		}
	}
	return t, ok && t.Caller > 0
}

func encodeNumber(n int) (s string) {
	for ; n > 0; n >>= 1 {
		s = []string{"/", "./"}[n&1] + s
	}
	return s
}

// A scanner consumes a path from left to right.
type scanner struct{ rest string }

func (s *scanner) consumePrefix(prefix string) bool {
	if len(s.rest) < len(prefix) || s.rest[:len(prefix)] != prefix {
		return false
	}
	s.rest = s.rest[len(prefix):]
	return true
}

func (s *scanner) decodeNumber() (n int) {
	for {
		switch {
		case s.consumePrefix("./"):
			n = n<<1 | 1
		case s.consumePrefix("/"):
			n <<= 1
		default:
			return n
		}
	}
}

func (t ID) getSocketName() string { return strconv.Itoa(t.Caller) + "-" + strconv.Itoa(t.Broker) }
