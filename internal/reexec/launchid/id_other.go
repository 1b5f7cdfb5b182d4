//go:build !linux

package launchid

import (
	"os"
	"path"
)

// GetExecutable returns a path that starts this executable.
func GetExecutable() string { return path.Clean(getExecPath()) }

// GetCallerPID returns this process's ID.
func GetCallerPID() (int, error) { return os.Getpid(), nil }

// Path returns the path that starts a launcher.
func (t ID) Path() string { return t.encodeByName() }

// Parse reads a path that Path made.
func Parse(path string) (ID, bool) { return parseByName(path) }

// CheckPath cannot tell here whether the executable has been replaced.
func CheckPath(string) error { return nil }

func hasGainedPrivileges() bool { return os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() }

// Socket returns the broker's address.
func (t ID) Socket() string { return t.Dir + "/" + t.getSocketName() }

// getExecPath returns the path that was given to execve, as macOS keeps it.
func getExecPath() string {
	path, _ := os.Executable()
	return path
}
