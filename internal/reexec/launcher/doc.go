// Package launcher is the process that an exec.Cmd starts. It represents the sandboxed command on the host: it
// sends its descriptors to the caller, forwards signals, relays a terminal, and exits with the command's
// status.
//
// Importing the package is enough: its init takes over a process that was
// started with a launch ID, and never returns.
package launcher

// FailureStatus is the exit status when srtkit, not the command, has failed.
const FailureStatus = 125
