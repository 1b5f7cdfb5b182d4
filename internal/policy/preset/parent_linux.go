package preset

import (
	"os"
	"path/filepath"
	"strconv"
)

// getParentName returns the name of the program that started this process.
func getParentName() string {
	program, _ := os.Readlink("/proc/" + strconv.Itoa(os.Getppid()) + "/exe")
	return filepath.Base(program)
}
