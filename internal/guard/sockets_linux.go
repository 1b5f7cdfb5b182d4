package guard

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"path"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

const socketTypeMask = 0xf

// A sockaddr is a copy of a socket address.
type sockaddr []byte

func (c *call) readSockaddr() (a sockaddr, err error) {
	const largest = 128 // struct sockaddr_storage
	size := c.getIntArg(2)
	if size < 2 || size > largest {
		return nil, unix.EINVAL
	}
	a = c.readBytes(c.args[1], make([]byte, size))
	if len(a) < size {
		return nil, unix.EFAULT
	}
	return a, nil
}

func (a sockaddr) getFamily() int { return int(binary.NativeEndian.Uint16(a)) }

// getPath returns the path of a Unix socket, or "" if the address is abstract or empty.
func (a sockaddr) getPath() string {
	name, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(name)
}

func (a sockaddr) getAbstractName() string { return "@" + string(bytes.Trim(a[2:], "\x00")) }

func newUnixAddress(file string) sockaddr {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), file...)
}

func (a sockaddr) getAddrPort() (to netip.AddrPort) {
	var ip netip.Addr
	switch {
	case a == nil:
		return to
	case a.getFamily() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(a[4:]))
	case a.getFamily() == unix.AF_INET6 && len(a) >= 24:
		ip = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	default:
		return to
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:]))
}

func (a sockaddr) invokeSyscall(number uintptr, socket int) error {
	if _, _, errno := unix.Syscall(number, uintptr(socket), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

// copySocket returns a copy of the call's socket, which the command cannot swap for another.
func (c *call) copySocket() (fd, family int, err error) {
	fd, err = c.copyDescriptor(c.getIntArg(0))
	if err == nil {
		family, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	}
	return fd, family, err
}

// replyInBackground runs work on a new goroutine, closes the descriptors in pinned, and sends the reply that work returns.
func (c *call) replyInBackground(pinned []int, work func(CommandID) reply) {
	c.isDeferred = true
	commandID := c.getCommandID()
	go func() {
		r := work(commandID)
		wire.CloseAll(pinned)
		c.listener.sendReply(c.id, r)
	}()
}

// authorizeSocketPath authorizes the Unix socket address to, and returns an address that resolves only to the authorized
// inode.
func (c *call) authorizeSocketPath(to sockaddr) (sockaddr, error) {
	switch {
	case to.getFamily() != unix.AF_UNIX:
		return nil, unix.EINVAL
	case to.getPath() == "" && c.Sockets:
		return to, nil // abstract names belong to the sandbox's own network
	case to.getPath() == "":
		return nil, c.denySocket(to.getAbstractName())
	}
	p := c.resolvePath(operand{dir: unix.AT_FDCWD}, to.getPath())
	switch {
	case p == nil:
		return nil, unix.ENOENT
	case p.visibility == visibility.Hidden && paths.Exists(p.path) && !paths.IsWithinAny(p.path, c.Allowed):
		_ = c.denySocket(p.path) // the command must not learn that a hidden name exists
		return nil, unix.ENOENT
	case !p.exists():
		return nil, p.err
	case !paths.IsWithinAny(p.path, c.Allowed):
		return nil, c.denySocket(p.path)
	}
	c.targetsInode = true
	pinned, err := c.pinFile(p)
	if err == nil { // the connection is made on a thread that may have more rights
		err = unix.Faccessat2(unix.AT_FDCWD, pinned, unix.W_OK, unix.AT_EACCESS)
	}
	return newUnixAddress(pinned), err
}

func (c *call) denySocket(name string) error {
	c.addDenial(&resolvedPath{path: name}, settings.DeniedConnect, violation.UnixSocket)
	return unix.EPERM
}

// handleBind may go on, since that can make a socket only on the sandbox's own writable mounts.
func (c *call) handleBind() {
	at, err := c.readSockaddr()
	if err != nil || at.getFamily() != unix.AF_UNIX || at.getPath() == "" && (c.Sockets || c.AllSockets) {
		return
	} else if at.getPath() == "" {
		c.setResult(c.denySocket(at.getAbstractName()))
		return
	}
	c.isWrite, c.isExclusive = true, true
	p := c.resolvePath(operand{dir: unix.AT_FDCWD}.asEntry(), at.getPath())
	if p != nil && !c.AllSockets && !paths.IsWithinAny(p.path, c.Allowed) {
		c.setResult(c.denySocket(p.path))
		return
	}
	if c.requireMissing(p) == nil || !c.authorizeChange(p, protected.Write) || !c.authorizeSpecialFile(p) {
		return
	}
	socket, _, err := c.copySocket()
	if !c.setResult(cmp.Or(err, c.copyUmask())) {
		return
	}
	// Programs ask a socket for its address, so keep the command's if it has no link in it.
	dir, file := p.dir, at.getPath()
	if start, isSuffix := strings.CutSuffix(p.path, "/"+path.Clean(file)); !p.isIndirect && isSuffix {
		dir, err = c.closeAfterAttempt(nofollow.Open(c.hostRoot, cmp.Or(start, "/"), unix.O_DIRECTORY))
	} else if p.isIndirect || path.Clean(file) != p.path {
		at = newUnixAddress(p.name)
	}
	if c.setResult(err) {
		// The thread has a working directory of its own.
		c.performChange(func() error {
			if err := unix.Fchdir(dir); err != nil {
				return err
			}
			return at.invokeSyscall(unix.SYS_BIND, socket)
		}, p)
	}
}

// handleListen is stopped where no Unix socket is allowed, in case a race got one past bind.
func (c *call) handleListen() {
	socket, family, err := c.copySocket()
	if err == nil && family == unix.AF_UNIX {
		err = unix.EPERM
	} else if err == nil {
		err = unix.Listen(socket, c.getIntArg(1))
	}
	c.setResult(err)
}

// handleSocketpair substitutes SOCK_SEQPACKET for SOCK_DGRAM where Landlock cannot confine datagram sockets. It preserves
// message boundaries, but accepts no destination address.
func (c *call) handleSocketpair() {
	c.replyInBackground(nil, func(CommandID) reply {
		pair, err := c.MakeSocketPair()
		if err != nil {
			return newReply(err)
		}
		defer wire.CloseAll(pair[:])
		return newReply(c.installPair(pair))
	})
}

func (c *call) installPair(pair [2]int) error {
	numbers := make([]int32, 2)
	for i, fd := range pair {
		_ = unix.SetNonblock(fd, c.getIntArg(1)&unix.SOCK_NONBLOCK != 0) // it is new, so this cannot fail
		number, err := c.listener.installFD(c.id, fd, c.getIntArg(1)&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	local := unix.Iovec{Base: &asBytes(numbers)[0]}
	local.SetLen(8)
	_, err := unix.ProcessVMWritev(int(c.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(c.args[3]), Len: 8}}, 0)
	return err
}
