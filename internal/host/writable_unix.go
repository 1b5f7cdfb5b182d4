//go:build unix

package host

import "golang.org/x/sys/unix"

func isWritable(dir string) bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }
