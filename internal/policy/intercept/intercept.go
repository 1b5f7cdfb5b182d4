// Package intercept describes the system calls that the guard forwards to the caller,
// with which srttest replaces programs and makes writes fail. It holds only data.
package intercept

import "syscall"

// StubSyscall is the number by which a stub executable calls the guard. No kernel assigns it.
const StubSyscall = 0x5274

// Rules says what one sandbox intercepts. The zero value intercepts nothing.
type Rules struct {
	HasStubs bool              // trap StubSyscall
	Overlays []Overlay         // at most one for each directory
	Programs map[string]string // the host's executable for a command name, which overrides the PATH search
	Writes   []WritePattern
}

// An Overlay is a read-only overlayfs mount that adds the entries of Layers to Dir.
type Overlay struct {
	Dir       string // without symlinks
	Layers    []string
	Originals map[string]string // maps a file of Layers to the replaced entry of Dir that is bound over it
}

// A WritePattern selects the regular files whose writes are intercepted.
type WritePattern struct {
	ID   int
	Base string // a file or directory, without symlinks
	Glob string // relative to Base; "" matches Base and all below it
}

// UnknownSize is the Size of a call that copies between descriptors, such as sendfile.
const UnknownSize = -1

// A Request is an intercepted call: a write if PatternIDs is set, and otherwise StubSyscall.
type Request struct {
	PID  int // in the caller's PID namespace
	Args [6]uint64

	PatternIDs []int // of the patterns that match the file
	Size       int64
}

// A Reply is the result of a Request.
type Reply struct {
	Errno syscall.Errno
	// Value is the result of StubSyscall, or the number of bytes that a write may store.
	Value int64
	// Files are descriptors to install in the process, by their numbers there. The number
	// AnyNumber selects a free one, which then replaces Value. The receiver closes them.
	Files map[int]int
}

// AnyNumber is a key of Reply.Files.
const AnyNumber = -1

// A Handler answers a Request. It may block, and is called concurrently.
type Handler func(Request) Reply
