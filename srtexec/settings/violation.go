package settings

import "github.com/srtkit/srtkit/internal/base/printable"

// A Violation is one thing that the sandbox refused.
type Violation struct {
	// Kind says what the command tried.
	Kind ViolationKind `json:"kind"`
	// Target is a path, host:port, a Unix socket, or a method and URL. The command chose it, so print it with String.
	Target string `json:"target"`
	// Operation is set only when Config.Approve is asked about a write.
	Operation Operation `json:"operation,omitempty"`
	// Reason says which rule refused it.
	Reason string `json:"reason"`
	// Code is a stable identifier for Reason, such as "not_granted" or "deny_write".
	Code ViolationCode `json:"code,omitempty"`
	// Fix is the advice that srtrun prints about it. It is empty if no setting would allow it.
	Fix string `json:"fix,omitempty"`
	// Remedy is the flag that Fix offers first. It is zero if no flag would allow the operation.
	Remedy Remedy `json:"remedy,omitzero"`
}

// An Operation is what a write does to its target.
type Operation string

// The operations.
const (
	OperationCreate         Operation = "create"
	OperationModify         Operation = "modify" // in place, or by replacing it
	OperationRemove         Operation = "remove"
	OperationMove           Operation = "move"
	OperationChangeMetadata Operation = "change_metadata" // its mode, owner, times or attributes
)

// A ViolationCode identifies the kind of rule that denied an operation. docs/watching.md lists the values.
type ViolationCode string

// A Remedy is one flag of srtrun with its value, such as -allow-write and a path.
type Remedy struct {
	Flag  string `json:"flag"`
	Value string `json:"value"`
}

// String escapes control characters.
func (v Violation) String() string {
	return printable.EscapeLine(string(v.Kind) + " " + v.Target + ": " + v.Reason)
}

// A ViolationKind is the sort of thing that was refused.
type ViolationKind string

// The kinds of Violation.
const (
	DeniedWrite   ViolationKind = "write"   // a change to a file or directory
	DeniedRead    ViolationKind = "read"    // the opening of a hidden file or directory
	DeniedConnect ViolationKind = "connect" // a connection
	DeniedRequest ViolationKind = "request" // an HTTP request to a host that may be reached
	DeniedOther   ViolationKind = "other"   // anything else that macOS logs
)
