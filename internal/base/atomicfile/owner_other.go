//go:build !unix

package atomicfile

import "os"

func copyOwner(*os.File, os.FileInfo) error { return nil }
