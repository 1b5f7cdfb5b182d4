//go:build linux || darwin

package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// readCommand sets j.command from cmd, which is being started.
func (j *job) readCommand(cmd *exec.Cmd, p program) (err error) {
	if cmd.SysProcAttr != nil {
		if err := checkAttributes(cmd, p.path); err != nil {
			return err
		}
		j.command.NewSession = cmd.SysProcAttr.Setsid
	}
	j.command.Dir, err = filepath.Abs(cmd.Dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(j.command.Dir + "/."); err != nil {
		return &fs.PathError{Op: "chdir", Path: cmd.Dir, Err: errors.Unwrap(err)}
	}
	if slices.ContainsFunc(cmd.Env, hasNUL) {
		return errNULInEnv
	}
	j.command.Cmd = cmd
	j.command.Env = cmd.Environ()
	if cmd.Env == nil {
		j.command.Env = j.broker.plan.Environ()
	}
	j.command.Path, j.command.Args, j.fileCount = p.path, restoreArgs(cmd.Args, p), 3+len(cmd.ExtraFiles)
	j.classifyStreams(cmd)
	return nil
}

// classifyStreams sets j.privatePipes and j.passesFiles without opening or duplicating any descriptor of cmd.
func (j *job) classifyStreams(cmd *exec.Cmd) {
	stdin, _ := cmd.Stdin.(*os.File)
	stdout, _ := cmd.Stdout.(*os.File)
	stderr, _ := cmd.Stderr.(*os.File)
	for number, file := range append([]*os.File{stdin, stdout, stderr}, cmd.ExtraFiles...) {
		if file == nil || (number == 1 || number == 2) && isOwnPipe(cmd, file) {
			j.privatePipes = append(j.privatePipes, number)
		} else if info, err := file.Stat(); err != nil || info.Mode().IsRegular() || info.Mode().Type() == fs.ModeDevice {
			j.passesFiles = true
		}
	}
}

// isOwnPipe reports whether StdoutPipe or StderrPipe created file for cmd. Package exec does not export that. If
// a Go release renames the field, such a pipe only gets an unnecessary proxy descriptor.
func isOwnPipe(cmd *exec.Cmd, file *os.File) bool {
	made := reflect.ValueOf(cmd).Elem().FieldByName("childIOFiles")
	for i := 0; made.Kind() == reflect.Slice && i < made.Len(); i++ {
		if each := made.Index(i); each.Kind() == reflect.Interface && each.Elem().Equal(reflect.ValueOf(file)) {
			return true
		}
	}
	return false
}

var errNULInEnv = errors.New("exec: environment variable contains NUL")

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }

// isOSExecError reports whether os/exec would return err too, with the same text.
func isOSExecError(err error) bool {
	path, ok := err.(*fs.PathError)
	return err == errNULInEnv || ok && (path.Op == "fork/exec" || path.Op == "chdir")
}

// restoreArgs returns args with the program's name in place of the launch ID.
func restoreArgs(args []string, p program) []string {
	if len(args) == 0 {
		return []string{p.path}
	}
	args = slices.Clone(args)
	if _, isTicket := launchid.Parse(args[0]); isTicket {
		args[0] = p.name
	}
	return args
}

// findPreparedJob claims and returns the job whose token is in launch.Env, or nil if there is no token.
func (b *Broker) findPreparedJob(launch *wire.Launch) (*job, error) {
	for _, entry := range launch.Env {
		token, ok := strings.CutPrefix(entry, launchid.JobVar+"=")
		if !ok {
			continue
		}
		b.mu.Lock()
		j := b.jobs[token]
		b.mu.Unlock()
		if j == nil || !j.tryClaim() {
			return nil, cmp.Or(b.checkOpen(), errors.New("claim job: the command was abandoned before its launcher connected"))
		}
		return j, nil
	}
	return nil, nil
}

// claimJob returns the job that was prepared for a launcher. A Cmd that was rebuilt from another's Args has
// none, so its job is created here from the launcher's own arguments and environment.
func (b *Broker) claimJob(launch *wire.Launch, pid int) (*job, error) {
	j, err := b.findPreparedJob(launch)
	if j != nil || err != nil {
		return j, err
	}
	b.mu.Lock()
	programs := b.programs
	b.mu.Unlock()

	j = b.newJob(context.Background())
	j.tryClaim()
	storeResultByPID(pid, j)
	err = checkNamespaces(pid)
	if n := launch.Program; n < 1 || n > len(programs) || launch.Dir == "" {
		err = fmt.Errorf("claim job: program number %d or directory %q is not valid", n, launch.Dir)
	} else if err == nil {
		p := programs[n-1]
		j.command = sandbox.Command{Path: p.path, Dir: launch.Dir, Args: restoreArgs(launch.Args, p), Env: launch.Env}
		j.command.Cmd = &exec.Cmd{Path: p.path, Args: j.command.Args, Dir: launch.Dir} // the original Cmd is unknown
		if slices.Equal(removePWD(launch.Env), removePWD(os.Environ())) {
			j.command.Env = b.plan.Environ() // its Env was nil
		}
		// os/exec also passes on the descriptors that the caller inherited.
		for j.fileCount = 3; launch.Files[j.fileCount] != 0 && !wire.IsInheritable(j.fileCount); {
			j.fileCount++
		}
		j.passesFiles = launch.Wrapped != nil
		err = j.acquireSandbox()
	}
	if err != nil {
		j.finishJob(PrefixError(err))
	}
	return j, err
}

func removePWD(env []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, "PWD=") })
	slices.Sort(env)
	return env
}

// checkExec returns the error that execve would, as far as the host can determine it,
// since Start must return it before the sandbox calls execve.
func checkExec(c sandbox.Command) error {
	fail := func(errno error) error { return &fs.PathError{Op: "fork/exec", Path: c.Path, Err: errno} }
	if hasNUL(c.Path) || slices.ContainsFunc(c.Args, hasNUL) {
		return fail(syscall.EINVAL)
	}
	if exceedsArgMax(slices.Concat(c.Args, c.Env)) {
		return fail(syscall.E2BIG)
	}
	const maxInterpreters = 4
	for path, n := c.Path, 0; n <= maxInterpreters; n++ {
		header, err := readHeader(paths.JoinUncleaned(c.Dir, path))
		if err != nil {
			return fail(err)
		}
		line, isScript := bytes.CutPrefix(header, []byte("#!"))
		line, _, _ = bytes.Cut(line, []byte("\n"))
		words := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		switch {
		case isScript && len(words) > 0:
			path = string(words[0])
		case header == nil || isExecutableFormat(header):
			return nil
		default:
			return fail(syscall.ENOEXEC)
		}
	}
	return nil
}

// readHeader returns the first bytes of an executable file, or nil if it is not readable.
func readHeader(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || unix.Access(path, unix.X_OK) != nil {
		return nil, syscall.EACCES
	}
	const headSize = 256
	header, _ := privatefd.ReadRegular(path, headSize)
	return header, nil
}
