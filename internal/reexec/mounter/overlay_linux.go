package mounter

import (
	"os"
	"strconv"
	"syscall"
)

// mountOverlay mounts an overlay on dir, with the AddLayer and BindReplaced steps that follow its own.
func mountOverlay(dir string, steps []Step) error {
	var fds []int
	defer func() {
		for _, fd := range fds {
			_ = syscall.Close(fd)
		}
	}()
	// A path through /proc needs no escaping in the options, and still leads below the overlay.
	var openErr error
	pinPath := func(path string) string {
		fd, err := syscall.Open(path, openPath, 0)
		if err != nil {
			openErr = &os.PathError{Op: "open", Path: path, Err: err}
		}
		fds = append(fds, fd)
		return "/proc/self/fd/" + strconv.Itoa(fd)
	}
	options, sources := "lowerdir=", map[string]string{}
	for _, step := range steps {
		if step.Action == AddLayer {
			options += pinPath(step.Path) + ":"
		} else {
			sources[step.Path] = pinPath(dir + "/" + step.Target)
		}
	}
	options += pinPath(dir)
	if openErr != nil {
		return openErr
	}
	err := syscall.Mount("overlay", dir, "overlay", syscall.MS_RDONLY|syscall.MS_NOSUID|syscall.MS_NODEV, options)
	if err != nil {
		return os.NewSyscallError("mount overlayfs for a stubbed command", err)
	}
	for target, source := range sources {
		err = syscall.Mount(source, target, "", syscall.MS_BIND, "")
		if err != nil {
			return &os.PathError{Op: "bind", Path: target, Err: err}
		}
	}
	return nil
}
