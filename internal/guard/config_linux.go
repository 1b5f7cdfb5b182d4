package guard

import (
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/internal/violation"
)

// A CommandID identifies the processes of one command. It is their hard RLIMIT_LOCKS, which child processes inherit and Linux no
// longer enforces.
type CommandID uint64

// A Spec is a sandbox's rules. It is plain data, so that it can be sent to another process.
type Spec struct {
	FilterOptions
	Mounts    []wrap.Mount
	Masks     []visibility.TmpfsMask
	Protected *protected.Rules // nil if mounts decide about writes
	Hidden    policy.HiddenNames

	Allowed      []string        // where Unix sockets may be made and reached
	Relayed      map[uint16]bool // the ports that the caller serves on the sandbox's loopback; true for a tunnel
	RepeatsCalls bool            // as in Support
	NestedMounts bool            // commands can make mount namespaces

	WritePatterns []intercept.WritePattern

	Credentials Credentials
	LockFile    string // shared by all the guards of this user
	JournalDir  string // holds backups; no sandbox can reach it
	TempDir     string // the sandbox's TMPDIR, on the filesystem of JournalDir
	RunJournal  RunJournal
}

// Descriptors are what a guard holds of its sandbox.
type Descriptors struct {
	Listener int // the filter's
	Root     int // the sandbox's "/"
	Agent    int // a pidfd of the process that starts the commands
	Busy     int // an eventfd, which the guard signals at the first call after each Flush
}

// Events are how a guard reports to the caller.
type Events struct {
	// Failed is called if the guard stops with an error.
	Failed func(error)
	// MakeSocketPair returns two connected packet sockets of the sandbox's network namespace.
	MakeSocketPair func() ([2]int, error)

	// These may be nil. They are called on the guard's thread, and must not wait.
	Denied   func(CommandID, violation.Denial)
	Accessed func(CommandID, violation.Action, string)

	// Intercept is called on a goroutine of its own, under FilterOptions.Stubs or WriteData.
	Intercept intercept.Handler

	// These may be nil. Each is called on a goroutine of its own, while the call waits.
	// Approve is asked about a write that no rule names. Connecting is called for a
	// connection to a tunnel, or to an address that nothing inside serves.
	Approve    func(CommandID, violation.Denial) (yes, decided bool)
	Connecting func(CommandID, ConnectRequest) ConnectResult
}
