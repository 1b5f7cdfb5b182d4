package mounter

import (
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
)

const (
	openPath             = 0x200000 | syscall.O_CLOEXEC | syscall.O_NOFOLLOW // O_PATH
	restrictedFlags      = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC
	readOnlyRemountFlags = syscall.MS_REMOUNT | syscall.MS_BIND | syscall.MS_RDONLY | restrictedFlags
)

func applySteps(steps []Step) error {
	firstMasks := map[Action]string{}
	for len(steps) > 0 {
		step, count := steps[0], 1
		for count < len(steps) && slices.Contains([]Action{BindOriginal, CreateSymlink, AddLayer, BindReplaced}, steps[count].Action) {
			count++
		}
		var err error
		switch step.Action {
		case MountTmpfs:
			err = mountTmpfsMask(step.Path, steps[1:count])
		case MountOverlay:
			err = mountOverlay(step.Path, steps[1:count])
		default:
			err = maskPath(step, firstMasks)
		}
		if err != nil {
			return &os.PathError{Op: "hide", Path: step.Path, Err: err}
		}
		steps = steps[count:]
	}
	return nil
}

// maskPath masks step.Path. It binds the first mask of each action, recorded in firstMasks, which is faster than a
// new mount.
func maskPath(step Step, firstMasks map[Action]string) (err error) {
	switch model := firstMasks[step.Action]; {
	case model != "":
		err = syscall.Mount(model, step.Path, "", syscall.MS_BIND, "")
	case step.Action == MaskDir:
		err = syscall.Mount("tmpfs", step.Path, "tmpfs", syscall.MS_RDONLY|restrictedFlags, "mode=0755")
	default:
		err = syscall.Mount("/dev/null", step.Path, "", syscall.MS_BIND, "")
		if err == nil {
			err = syscall.Mount("", step.Path, "", readOnlyRemountFlags, "")
		}
	}
	if err == nil {
		firstMasks[step.Action] = step.Path
	}
	// The caller watches each of these paths, and stops the sandbox if one has gone.
	return err
}

func mountTmpfsMask(dir string, steps []Step) error {
	// Lookups relative to this descriptor bypass the tmpfs.
	original, err := syscall.Open(dir, openPath|syscall.O_DIRECTORY, 0)
	if err == syscall.ENOENT {
		return nil // something above it is hidden
	} else if err != nil {
		return err
	}
	defer syscall.Close(original)
	if err := syscall.Mount("tmpfs", dir, "tmpfs", restrictedFlags, "mode=0755"); err != nil {
		return err
	}
	for _, step := range steps {
		if step.Action == CreateSymlink {
			err = createSymlink(step)
		} else {
			err = bindOriginal(original, dir, step.Path)
		}
		if err != nil {
			return &os.PathError{Op: "show", Path: step.Path, Err: err}
		}
	}
	return syscall.Mount("", dir, "", readOnlyRemountFlags, "")
}

func createSymlink(step Step) error {
	if err := os.MkdirAll(path.Dir(step.Path), 0o755); err != nil {
		return err
	}
	return syscall.Symlink(step.Target, step.Path)
}

// bindOriginal binds the path shown from under the tmpfs on dir. It skips a path that is missing or has become
// a symbolic link.
func bindOriginal(original int, dir, shown string) error {
	fd, err := syscall.Openat(original, shown[len(dir)+1:], openPath, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	source := "/proc/self/fd/" + strconv.Itoa(fd)
	var stat syscall.Stat_t
	name, _ := os.Readlink(source)
	if name != shown || syscall.Fstat(fd, &stat) != nil || stat.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		return nil
	}
	if above := path.Dir(shown); above != dir {
		_ = os.MkdirAll(above, 0o755) // a failure shows below
	}
	if stat.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		err = syscall.Mkdir(shown, 0o755)
	} else {
		err = syscall.Mknod(shown, syscall.S_IFREG|0o444, 0)
	}
	if err != nil {
		return err
	}
	// The copy is as read-only as its source, and brings the mounts that lie in it.
	err = syscall.Mount(source, shown, "", syscall.MS_BIND|syscall.MS_REC, "")
	if err == syscall.ENOENT {
		return nil // the host has just replaced it
	}
	return err
}
