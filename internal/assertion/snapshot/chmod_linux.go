package snapshot

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// changeMode is root.Chmod for a thread with a private descriptor table. Before Linux 6.6, root.Chmod
// goes through /proc/self/fd, where the same number names another file of the process.
func changeMode(root *os.Root, path string, mode fs.FileMode) error {
	file, err := root.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.Chmod("/proc/thread-self/fd/"+strconv.Itoa(int(file.Fd())), mode)
}
