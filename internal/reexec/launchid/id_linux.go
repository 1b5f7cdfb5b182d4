package launchid

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// GetExecutable returns a path that starts this executable, even if it was replaced or deleted.
func GetExecutable() string { return "/proc/self/exe" }

// GetCallerPID returns this process's ID as /proc knows it.
func GetCallerPID() (int, error) {
	link, err := os.Readlink("/proc/self")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(link)
}

// Path returns the path that starts a launcher.
func (t ID) Path() string {
	if !isDumpable() {
		return t.encodeByName()
	}
	return t.encodeByPID()
}

// isDumpable reports whether other processes, children too, may follow this one's links in /proc.
func isDumpable() bool {
	state, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_DUMPABLE, 0, 0)
	return state == 1
}

// CheckPath returns an error if a path that Path made no longer starts this executable.
func CheckPath(path string) error {
	if _, byName := parseByName(path); !byName {
		if isDumpable() {
			return nil
		}
		return errors.New("this process stopped being dumpable after it made the command; make a new command")
	}
	running, _ := os.Stat(GetExecutable())
	there, _ := os.Stat(path)
	if !os.SameFile(running, there) {
		return errors.New("start a launcher: this process is not dumpable, and the executable " + path + " has been moved or replaced; restart the process")
	}
	return nil
}

// encodeByPID encodes t in a /proc path. It uses the process ID, since /proc/self would name whichever process
// resolves the path, and "task", so that Parse still recognises the cleaned path.
func (t ID) encodeByPID() string {
	pid := strconv.Itoa(t.Caller)
	return "/proc/" + encodeNumber(t.Broker) + pid + "/" + encodeNumber(t.Program) + "task/" + pid + "/exe"
}

// Parse reads a path that Path made.
func Parse(path string) (t ID, ok bool) {
	s := scanner{path}
	if !s.consumePrefix("/proc/") {
		return parseByName(path)
	}
	t.Broker = s.decodeNumber()
	for ; s.rest != "" && '0' <= s.rest[0] && s.rest[0] <= '9'; s.rest = s.rest[1:] {
		t.Caller = t.Caller*10 + int(s.rest[0]-'0')
	}
	s.consumePrefix("/")
	t.Program = s.decodeNumber()
	return t, t.encodeByPID() == path
}

// Socket returns the broker's address. It is abstract, so it leaves no file,
// and a sandbox, having its own network namespace, cannot name it.
func (t ID) Socket() string { return SocketPrefix + t.getSocketName() }

//go:linkname auxv runtime.getAuxv
func auxv() []uintptr

// getAuxValue returns a pointer to the auxiliary vector's value for key, or nil.
func getAuxValue(key uintptr) *uintptr {
	for pairs := auxv(); len(pairs) >= 2; pairs = pairs[2:] {
		if pairs[0] == key {
			return &pairs[1]
		}
	}
	return nil
}

func hasGainedPrivileges() bool {
	const atSecure = 23
	value := getAuxValue(atSecure)
	return value != nil && *value != 0
}

// getExecPath returns the path that was given to execve.
func getExecPath() string {
	const atExecFn = 31
	value := getAuxValue(atExecFn)
	if value == nil {
		return ""
	}
	start, n := *(*unsafe.Pointer)(unsafe.Pointer(value)), 0
	for *(*byte)(unsafe.Add(start, n)) != 0 {
		n++
	}
	return unsafe.String((*byte)(start), n)
}
