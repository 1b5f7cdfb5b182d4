//go:build !unix

package host

func isWritable(string) bool { return false }
