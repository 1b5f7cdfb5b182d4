// Package guard makes a Linux sandbox's writes for it, so that paths can be
// protected by name, and tells the caller what the sandbox does.
//
// The user's grants are mounted read-only. A seccomp filter stops each call that
// would change a file, and the guard reads its arguments once, checks the name,
// and makes the change on the host:
//
//	command -- open, mkdir, rename... --> listener --> guard: resolve, authorize, apply
//
// Whatever the guard does not authorize continues in the kernel, and fails on the read-only
// mount. So a race on the arguments, or a call that is not handled, can only
// fail. Where no mount would stop a call, the guard never lets it go on: that is
// connect where sockets are allowed by path, and a change of attributes once a
// command has been passed a file for writing.
//
// It runs in the guard's process, which package guardproc starts and speaks to.
package guard
