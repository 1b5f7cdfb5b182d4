// Package stub replaces a sandboxed program with a function of this process.
//
// The replacement is a static executable of a few hundred bytes, which starts faster than
// any dynamically linked program. It makes intercept.StubSyscall, which the guard forwards
// to a Server. The Server reads the arguments from /proc, uses the process's streams
// through pidfd_getfd, and replies with an instruction: exit, or fork the original program.
package stub

import "io"

// A Call is one execution of a stub executable.
type Call struct {
	Argv, Env      []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// RunProgram runs the executable at path as a child of the stub's process, with the
	// arguments, environment, directory and streams of call, and returns its exit code.
	RunProgram func(path string, call Call) (int, error)
}

// A Handler serves a call of the executable with the given ID, and returns its exit code.
// The Server copies what is read from call.Stdin to the writer passed to recordStdin.
type Handler func(id uint32, call Call, recordStdin func(io.Writer)) int

// FailureCode is the exit code of a stub whose handler could not run to its end.
const FailureCode = 125
