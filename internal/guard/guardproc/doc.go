// Package guardproc runs the guard's process, and speaks to it for the caller.
//
// Closing any descriptor of a file drops the process's POSIX locks on it. So all
// that opens users' files on a command's behalf runs in this one process: the
// guard of each sandbox, and the proxies for passed descriptors. It is also the
// process that cleans up after the caller.
//
// Importing the package is enough: its init takes over a process that was
// started in the guard's role, and never returns.
package guardproc
