package journal

import (
	"encoding/hex"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
)

// metadata is the restorable state of an inode other than its content. The zero value is a missing file.
type metadata struct {
	mode, uid, gid uint32
	size           int64 // 0 for a directory
	modTime        unix.Timespec
	attributes     string // the extended attributes, as encoded by readAttributes; only for a file that existed before the run
}

func (m metadata) getType() uint32 { return m.mode & unix.S_IFMT }

// hasSameStat compares the results of stat. The time of a directory only reflects its entries.
func (m metadata) hasSameStat(other metadata) bool {
	m.attributes = other.attributes
	if m.getType() == unix.S_IFDIR {
		m.modTime = other.modTime
	}
	return m == other
}

type inodeKey struct{ device, number uint64 }

// A node is an O_PATH descriptor of what a path names now. For a missing path, only err is set.
type node struct {
	metadata
	inode      inodeKey
	linkCount  uint64
	changeTime unix.Timespec
	fd         int
	err        error
}

// openNode follows no symbolic link, and treats a path below one as missing.
func openNode(path string) node {
	return newNode(nofollow.Open(unix.AT_FDCWD, path, unix.O_NOFOLLOW))
}

func newNode(fd int, err error) node {
	var stat unix.Stat_t
	if err == nil {
		if err = unix.Fstat(fd, &stat); err != nil {
			_ = unix.Close(fd)
		}
	}
	return convertStat(fd, &stat, err)
}

// removedPath, as the dir of statNode, stands for a path that is known to be missing.
const removedPath = -1

// statNode is openNode without a descriptor, which takes one system call. dir is the parent of path, or 0.
func statNode(dir int, path string) node {
	switch dir {
	case 0:
		return openNode(path)
	case removedPath:
		return node{}
	}
	var stat unix.Stat_t
	err := unix.Fstatat(dir, path[strings.LastIndexByte(path, '/')+1:], &stat, unix.AT_SYMLINK_NOFOLLOW)
	return convertStat(-1, &stat, err)
}

func convertStat(fd int, stat *unix.Stat_t, err error) node {
	switch {
	case err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP || err == unix.ENAMETOOLONG:
		return node{}
	case err != nil:
		return node{err: err}
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		stat.Size = 0
	}
	return node{
		metadata: metadata{mode: stat.Mode, uid: stat.Uid, gid: stat.Gid, size: stat.Size, modTime: stat.Mtim},
		inode:    inodeKey{uint64(stat.Dev), stat.Ino}, linkCount: uint64(stat.Nlink), changeTime: stat.Ctim, fd: fd, //nolint:unconvert // the types differ between processors
	}
}

func (n node) exists() bool { return n.mode != 0 }

func (n node) close() {
	if n.exists() && n.fd >= 0 {
		_ = unix.Close(n.fd)
	}
}

func (n node) getPath() string { return nofollow.GetFDPath(n.fd) }

func (n node) readTarget() string {
	if n.getType() != unix.S_IFLNK {
		return ""
	}
	buffer := make([]byte, unix.PathMax)
	size, _ := unix.Readlinkat(n.fd, "", buffer) // the descriptor is of a symbolic link
	return string(buffer[:max(0, size)])
}

// openFD opens a regular file with the access mode in flags. It grants the owner a missing permission for the duration of the open.
func (n node) openFD(flags int) (int, error) {
	if n.getType() != unix.S_IFREG {
		return -1, unix.EINVAL
	}
	flags |= unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Open(n.getPath(), flags, 0)
	if err == unix.EACCES && unix.Chmod(n.getPath(), n.mode&0o7777|0o600) == nil {
		fd, err = unix.Open(n.getPath(), flags, 0)
		_ = unix.Chmod(n.getPath(), n.mode&0o7777) // the same call has just succeeded
	}
	return fd, err
}

func (n node) openFile(flags int) (*os.File, error) {
	fd, err := n.openFD(flags)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fd, false) // otherwise package os would add it to the poller
	return os.NewFile(uintptr(fd), "file"), nil
}

func (n node) listNames() ([]string, error) {
	dir, err := os.Open(n.getPath())
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

var (
	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	buffers    = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

// computeChecksum returns a checksum of a regular file, or 0 if it is unreadable.
func (n node) computeChecksum() uint64 {
	fd, err := n.openFD(unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	return readChecksum(fd, n.size)
}

// readChecksum returns the CRC-32C and the CRC-32 of size bytes of fd, with the low bit set. It returns 0 after an error.
func readChecksum(fd int, size int64) uint64 {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	var high, low uint32
	for offset := int64(0); offset < size; {
		count, _ := unix.Pread(fd, buffer[:min(int64(len(buffer)), size-offset)], offset)
		if count <= 0 {
			return 0
		}
		high, low = crc32.Update(high, castagnoli(), buffer[:count]), crc32.Update(low, crc32.IEEETable, buffer[:count])
		offset += int64(count)
	}
	return uint64(high)<<32 | uint64(low) | 1
}

// readAttributes returns the extended attributes that a command can change, sorted, each as "name=hex value" and a NUL.
func (n node) readAttributes() string {
	if size, _ := unix.Listxattr(n.getPath(), nil); size <= 0 {
		return ""
	}
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	size, _ := unix.Listxattr(n.getPath(), buffer[:])
	var encoded strings.Builder
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:max(0, size)]), "\x00")) {
		if name == "" || strings.HasPrefix(name, "security.") {
			continue
		}
		if size, err := unix.Getxattr(n.getPath(), name, buffer[:]); err == nil {
			encoded.WriteString(name + "=" + hex.EncodeToString(buffer[:size]) + "\x00")
		}
	}
	return encoded.String()
}

func decodeAttributes(encoded string) map[string][]byte {
	values := map[string][]byte{}
	for attribute := range strings.SplitSeq(encoded, "\x00") {
		if split := strings.LastIndexByte(attribute, '='); split > 0 {
			values[attribute[:split]], _ = hex.DecodeString(attribute[split+1:])
		}
	}
	return values
}

// writeAttributes replaces the extended attributes with those in encoded.
func (n node) writeAttributes(encoded string) (err error) {
	current := n.readAttributes()
	if current == encoded {
		return nil
	}
	if n.getType() != unix.S_IFLNK {
		_ = unix.Chmod(n.getPath(), n.mode&0o7777|0o600) // user attributes need write permission, and the caller sets the mode afterwards
	}
	expected := decodeAttributes(encoded)
	for name := range decodeAttributes(current) {
		if _, isExpected := expected[name]; !isExpected {
			err = errors.Join(err, unix.Removexattr(n.getPath(), name))
		}
	}
	for name, value := range expected {
		err = errors.Join(err, unix.Setxattr(n.getPath(), name, value, 0))
	}
	return err
}
