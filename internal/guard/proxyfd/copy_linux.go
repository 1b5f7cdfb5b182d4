package proxyfd

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

const (
	blockSize = 64 << 10
	// maxInMemory is the size above which a copy is made on disk.
	maxInMemory = 64 << 20
)

// createTempFile returns a file without a name that will hold size bytes.
func createTempFile(size int64) (*os.File, error) {
	if size <= maxInMemory {
		fd, err := unix.MemfdCreate("srtkit copy", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		if err != nil {
			return nil, os.NewSyscallError("memfd_create", err)
		}
		return os.NewFile(uintptr(fd), "copy"), nil
	}
	file, err := os.CreateTemp(rundir.GetCurrentPath(), "copy")
	if err == nil {
		_ = os.Remove(file.Name()) // else the cleanup process will
	}
	return file, err
}

// copyContent returns a file with the content of g.
func copyContent(g passedFile, canceled <-chan struct{}) (*os.File, error) {
	original, err := g.duplicateFile()
	if err != nil {
		return nil, err
	}
	defer original.Close()
	file, err := createTempFile(g.stat.Size)
	if err != nil {
		return nil, err
	}
	block := make([]byte, blockSize)
	for at := int64(0); ; at += blockSize {
		n, readErr := original.ReadAt(block, at)
		_, err := file.Write(block[:n])
		if readErr == io.EOF && err == nil {
			return file, nil
		}
		select {
		case <-canceled:
			err = context.Canceled
		default:
		}
		if err := errors.Join(readErr, err); err != nil {
			_ = file.Close()
			return nil, err
		}
	}
}

// createSealedCopy returns a copy of g that is open only for reading.
func createSealedCopy(g passedFile, canceled <-chan struct{}) (*os.File, error) {
	file, err := copyContent(g, canceled)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// These only make a write fail rather than vanish. A file on disk takes no seals.
	_ = file.Chmod(0o400 | os.FileMode(g.stat.Mode&0o100))
	_, _ = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	return reopenFD(int(file.Fd()), unix.O_RDONLY)
}

// An offsetTracker copies the command's final file offset back to the caller's descriptor.
type offsetTracker struct {
	original, inside *os.File
	start            int64
}

func trackOffset(g passedFile, inside *os.File) (_ *offsetTracker, err error) {
	o := &offsetTracker{}
	o.start, _ = unix.Seek(g.fd, 0, io.SeekCurrent) // a few files in /proc have no offset
	o.start = max(o.start, 0)
	_, _ = inside.Seek(o.start, io.SeekStart)
	o.original, err = g.duplicateFile()
	if err == nil {
		o.inside, err = duplicateFD(int(inside.Fd()), g.path)
	}
	return o, err
}

func (o *offsetTracker) restoreOffset() {
	if o == nil {
		return
	}
	now, err := o.inside.Seek(0, io.SeekCurrent)
	if err == nil && now != o.start {
		_, _ = o.original.Seek(now, io.SeekStart)
	}
	_ = o.inside.Close()
	_ = o.original.Close()
}
