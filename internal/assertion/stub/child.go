//go:build linux && (amd64 || arm64)

package stub

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

// A child is a program that a stub's process forks.
type child struct {
	files    map[int]*os.File // by their numbers in the child
	finishes []func() error   // to call once it has exited, and files are closed
	status   *syscall.WaitStatus
}

// runProgram implements Call.RunProgram. A death by signal gives 128 plus its number, as in a shell.
func (s *session) runProgram(path string, call Call) (exitCode int, err error) {
	s.runMu.Lock()
	defer s.runMu.Unlock()
	c := &child{files: map[int]*os.File{}}
	defer func() {
		s.update(func() {
			for _, file := range c.files {
				_ = file.Close() // stdout and stderr may share one.
			}
			c.files = nil
		})
		for _, finish := range c.finishes {
			err = errors.Join(err, finish())
		}
	}()
	err = errors.Join(c.addExecBlock(path, call), c.connectStdin(s.streams[0], call.Stdin), c.connectOutput(s.streams, call))
	if err != nil {
		return FailureCode, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exitCode >= 0 {
		return FailureCode, errors.New("the stub's handler has already returned")
	}
	s.children = append(s.children, c)
	s.changed.Broadcast()
	for c.status == nil && !s.isExited {
		s.changed.Wait()
	}
	switch {
	case c.status == nil: // The child got its parent-death signal.
		return 128 + int(unix.SIGTERM), nil
	case c.status.Signaled():
		return 128 + int(c.status.Signal()), nil
	}
	return c.status.ExitStatus(), nil
}

func (c *child) addExecBlock(path string, call Call) error {
	for _, value := range slices.Concat(call.Argv, call.Env, []string{call.Dir}) {
		if strings.Contains(value, "\x00") {
			return fmt.Errorf("the argument, variable or directory %q contains NUL", value)
		}
	}
	fd, err := unix.MemfdCreate("exec", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	c.files[intercept.AnyNumber] = os.NewFile(uintptr(fd), "exec block")
	_, err = c.files[intercept.AnyNumber].Write(encodeExecBlock(path, call))
	return err
}

// newBlockingPipe returns a pipe without O_NONBLOCK, which the child would inherit.
func newBlockingPipe() (reader, writer *os.File, err error) {
	var fds [2]int
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	return os.NewFile(uintptr(fds[0]), "|0"), os.NewFile(uintptr(fds[1]), "|1"), nil
}

// connectStdin gives the child input. If that is the process's own, the child consumes only what it reads.
func (c *child) connectStdin(own *stream, input io.Reader) error {
	isOwn := input == io.Reader(own)
	if isOwn && own.getType() != unix.S_IFIFO {
		if own.getType() == unix.S_IFREG {
			record := own.trackFileOffset()
			c.finishes = append(c.finishes, func() error { record(); return nil })
		}
		return nil
	}
	reader, writer, err := newBlockingPipe()
	if err != nil {
		return err
	}
	c.files[0] = reader
	if !isOwn {
		go func() { // It is not awaited, since input may block for ever.
			defer writer.Close()
			if input != nil {
				_, _ = io.Copy(writer, input)
			}
		}()
		return nil
	}
	stopReader, stopWriter, err := newBlockingPipe()
	if err != nil {
		return errors.Join(err, writer.Close())
	}
	result := make(chan error, 1)
	go func() {
		defer stopReader.Close()
		defer writer.Close()
		result <- own.feedPipe(int(writer.Fd()), int(stopReader.Fd()))
	}()
	c.finishes = append(c.finishes, func() error { return errors.Join(stopWriter.Close(), <-result) })
	return nil
}

// connectOutput adds a pipe for each output stream that the handler has replaced.
func (c *child) connectOutput(own [3]*stream, call Call) error {
	for number, output := range []io.Writer{1: call.Stdout, 2: call.Stderr} {
		if number == 0 || output == io.Writer(own[number]) {
			continue
		}
		if number == 2 && c.files[1] != nil && reflect.ValueOf(output).Comparable() && output == call.Stdout {
			c.files[2] = c.files[1] // The writer need not be safe for concurrent use.
			continue
		}
		reader, writer, err := newBlockingPipe()
		if err != nil {
			return err
		}
		if output == nil {
			output = io.Discard
		}
		c.files[number] = writer
		copied := make(chan struct{})
		go func() {
			defer close(copied)
			defer reader.Close()
			_, _ = io.Copy(output, reader) // After an error the child gets EPIPE.
		}()
		c.finishes = append(c.finishes, func() error { <-copied; return nil })
	}
	return nil
}

// getChildFiles serves opExec.
func (s *session) getChildFiles() intercept.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.children) == 0 || s.children[len(s.children)-1].files == nil {
		return intercept.Reply{Errno: unix.EINVAL}
	}
	reply := intercept.Reply{Files: map[int]int{}}
	for number, file := range s.children[len(s.children)-1].files {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			reply.Errno = unix.EMFILE
			break
		}
		reply.Files[number] = fd
	}
	return reply
}
