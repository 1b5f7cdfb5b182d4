//go:build linux && (amd64 || arm64)

package stub

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

// A Server answers the calls of stub executables. Its zero value needs only Handler.
type Server struct {
	Handler Handler

	mu       sync.Mutex
	sessions map[int]*session // by process ID
}

// A session is one process of a stub executable. A signal can restart its system
// calls, so each request names its step, and gets the same reply when repeated.
type session struct {
	pid     int
	pidfd   *os.File
	streams [3]*stream
	runMu   sync.Mutex // serializes runProgram

	mu       sync.Mutex
	changed  sync.Cond
	children []*child // one for each call of runProgram
	exitCode int      // -1 until the handler has returned
	isExited bool     // the process has exited
}

// Serve implements intercept.Handler. The arguments of request are untrusted.
func (s *Server) Serve(request intercept.Request) intercept.Reply {
	if request.Args[0] == opExec {
		s.mu.Lock()
		parent := s.sessions[int(request.Args[1]-minToken)]
		s.mu.Unlock()
		if parent == nil {
			return intercept.Reply{Errno: unix.ESRCH}
		}
		return parent.getChildFiles()
	}
	current, err := s.getSession(request.PID, uint32(request.Args[1]))
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return intercept.Reply{Errno: cmp.Or(errno, unix.EIO)}
	}
	return current.waitForInstruction(request.Args[2], syscall.WaitStatus(request.Args[3]))
}

// getSession returns the session of pid. For a new process, it starts the handler.
func (s *Server) getSession(pid int, id uint32) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.sessions[pid]; known != nil && known.isRunning() {
		return known, nil
	}
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	created := &session{pid: pid, pidfd: os.NewFile(uintptr(fd), "pidfd"), exitCode: -1}
	created.changed.L = &created.mu
	call, err := created.readCall()
	if err != nil {
		return nil, errors.Join(err, created.pidfd.Close())
	}
	if s.sessions == nil {
		s.sessions = map[int]*session{}
	}
	s.sessions[pid] = created
	go s.removeOnExit(created)
	go func() {
		exitCode := FailureCode
		// The handler may end this goroutine, as t.Fatal does.
		defer func() { created.update(func() { created.exitCode = exitCode & 0xff }) }()
		exitCode = s.Handler(id, call, func(recorder io.Writer) { created.streams[0].recorder = recorder })
	}()
	return created, nil
}

func (s *Server) removeOnExit(exiting *session) {
	conn, _ := exiting.pidfd.SyscallConn() // The file is open.
	_ = conn.Read(func(fd uintptr) bool { return isReadable(int(fd)) })
	exiting.update(func() { exiting.isExited = true })
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[exiting.pid] == exiting {
		delete(s.sessions, exiting.pid)
	}
	_ = exiting.pidfd.Close()
}

func isReadable(fd int) bool {
	count, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return count > 0
}

func (s *session) isRunning() (isRunning bool) {
	conn, _ := s.pidfd.SyscallConn() // It fails only for nil.
	_ = conn.Control(func(fd uintptr) { isRunning = !isReadable(int(fd)) })
	return isRunning
}

// update calls change under s.mu, and wakes all waiters.
func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *session) getProcPath(name string) string { return "/proc/" + strconv.Itoa(s.pid) + "/" + name }

func (s *session) readCall() (Call, error) {
	for number := range s.streams {
		s.streams[number] = &stream{session: s, number: number}
	}
	call := Call{Stdin: s.streams[0], Stdout: s.streams[1], Stderr: s.streams[2], RunProgram: s.runProgram}
	var argvErr, envErr, dirErr error
	call.Argv, argvErr = readStrings(s.getProcPath("cmdline"))
	call.Env, envErr = readStrings(s.getProcPath("environ"))
	call.Dir, dirErr = os.Readlink(s.getProcPath("cwd"))
	if len(call.Argv) == 0 {
		call.Argv = []string{""}
	}
	return call, cmp.Or(argvErr, envErr, dirErr)
}

// readStrings reads a file of NUL-terminated strings. It avoids package os,
// which would add each process's files to the inputs that go test checks.
func readStrings(path string) ([]string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var text strings.Builder
	var buffer [4096]byte
	for {
		n, err := unix.Read(fd, buffer[:])
		if n <= 0 {
			values := strings.Split(text.String(), "\x00")
			return values[:len(values)-1], err
		}
		text.Write(buffer[:n])
	}
}

// waitForInstruction serves opNext for a process that has run runCount programs, the last of which ended with status.
func (s *session) waitForInstruction(runCount uint64, status syscall.WaitStatus) intercept.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if runCount > uint64(len(s.children)) {
		return intercept.Reply{Errno: unix.EINVAL}
	}
	if runCount > 0 {
		s.children[runCount-1].status = &status
		s.changed.Broadcast()
	}
	for {
		switch {
		case s.isExited:
			return intercept.Reply{Errno: unix.ESRCH}
		case runCount < uint64(len(s.children)):
			return intercept.Reply{Value: int64(minToken + s.pid)}
		case s.exitCode >= 0:
			return intercept.Reply{Value: int64(s.exitCode)}
		}
		s.changed.Wait()
	}
}
