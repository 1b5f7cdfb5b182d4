//go:build !unix

package preset

func canWrite(string) bool { return false }

func getFileIdentity(string) string { return "" }
