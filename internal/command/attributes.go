//go:build linux || darwin

package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// supportedAttributes lists the SysProcAttr fields that have the same
// effect on the launcher as they would on the command.
var supportedAttributes = []string{"Setsid", "Setpgid", "Pgid", "Foreground", "Setctty", "Noctty", "Ctty", "Pdeathsig", "PidFD"}

// checkAttributes rejects a SysProcAttr that cannot apply to the program at path. It also predicts a fork failure,
// since os/exec's error would name the launcher, and would come too late to restore cmd.Env.
func checkAttributes(cmd *exec.Cmd, path string) error {
	attr := reflect.ValueOf(*cmd.SysProcAttr)
	for i := range attr.NumField() {
		name := attr.Type().Field(i).Name
		if !attr.Field(i).IsZero() && !slices.Contains(supportedAttributes, name) {
			return fmt.Errorf("SysProcAttr.%s cannot apply to a sandboxed command: %w", name, errors.ErrUnsupported)
		}
	}
	if err := predictForkError(cmd); err != nil {
		return &fs.PathError{Op: "fork/exec", Path: path, Err: err}
	}
	return nil
}

// predictForkError returns the error of forking cmd, checking in the order of package syscall. A test fork
// would be simpler, but its exit would hang up the terminal that it had acquired.
func predictForkError(cmd *exec.Cmd) error {
	attr := cmd.SysProcAttr
	joins := attr.Setpgid || attr.Foreground
	switch {
	case attr.Setctty && attr.Foreground:
		return errors.New("both Setctty and Foreground set in SysProcAttr")
	case attr.Setctty && attr.Ctty >= 3+len(cmd.ExtraFiles):
		return errors.New("Setctty set but Ctty not valid in child") //nolint:staticcheck // these are package syscall's words
	case joins && attr.Setsid:
		return syscall.EPERM
	case joins && attr.Pgid < 0:
		return syscall.EINVAL
	case joins && attr.Pgid > 0 && !canJoinGroup(attr.Pgid):
		return syscall.EPERM
	case attr.Foreground && !tty.IsTerminal(attr.Ctty), attr.Noctty && !isTerminalStream(cmd, 0), attr.Setctty && !isTerminalStream(cmd, attr.Ctty):
		return syscall.ENOTTY
	case attr.Setctty && !attr.Setsid:
		return syscall.EPERM
	}
	return nil
}

// canJoinGroup reports whether the process group exists and its leader is in the caller's session.
func canJoinGroup(group int) bool {
	own, _ := unix.Getsid(0)
	session, err := unix.Getsid(group)
	return (err != nil || session == own) && syscall.Kill(-group, 0) != syscall.ESRCH
}

func isTerminalStream(cmd *exec.Cmd, number int) bool {
	var file *os.File
	switch {
	case number == 0:
		file, _ = cmd.Stdin.(*os.File)
	case number == 1:
		file, _ = cmd.Stdout.(*os.File)
	case number == 2:
		file, _ = cmd.Stderr.(*os.File)
	case number > 2:
		file = cmd.ExtraFiles[number-3]
	}
	return file != nil && tty.IsTerminal(int(file.Fd()))
}
