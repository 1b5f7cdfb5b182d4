// Package proxyfd keeps a descriptor that is given to a command from granting
// more than its mode does. It runs in the guard's process.
//
// On Linux a descriptor leads back to its file on the host's own mount, which
// no rule covers: /proc/self/fd reopens it in any mode, fchmod changes it, and
// a directory opens all that lies beyond. Likewise, either end of a pipe opens the other.
//
//	Given                               The command gets
//	a socket, /dev/null                 the same
//	a file that the rules let it write  the same
//	a file, for writing                 the same, and the guard protects its attributes
//	a file or directory, for reading    the same one, opened on the sandbox's mount
//	a hidden file, for reading          a sealed copy
//	a hidden file or a log, for output  a pipe, which is emptied into it
//	a pipe                              a pipe of its own
//	a FIFO                              the same one, opened on the sandbox's mount
//	a hidden FIFO, or a device          a pipe, or a socket if it goes both ways
package proxyfd
