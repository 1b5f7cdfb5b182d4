package netns

import (
	"encoding/binary"
	"math"
	"net/netip"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// diagnostics is this process's sock_diag(7) socket, which is opened on first use.
var diagnostics struct {
	sync.Mutex
	socket int
	isOpen bool
}

// A diagRequest is struct nlmsghdr followed by struct inet_diag_req_v2.
type diagRequest struct {
	Header                unix.NlMsghdr
	Family, Protocol      uint8
	_                     [2]uint8
	States                uint32
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

// HasListener reports whether a TCP socket in this process's own network namespace would accept a
// connection to local. It makes no connection, and returns false if the kernel lacks sock_diag.
func HasListener(local netip.AddrPort) bool {
	request := diagRequest{
		Header: unix.NlMsghdr{Len: uint32(unsafe.Sizeof(diagRequest{})), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST},
		Family: getFamily(local.Addr()), Protocol: unix.IPPROTO_TCP, Cookie: math.MaxUint64, // INET_DIAG_NOCOOKIE
	}
	binary.BigEndian.PutUint16(request.LocalPort[:], local.Port())
	copy(request.Local[:], local.Addr().AsSlice())
	diagnostics.Lock()
	defer diagnostics.Unlock()
	if !diagnostics.isOpen {
		socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
		if err != nil {
			return false
		}
		diagnostics.socket, diagnostics.isOpen = socket, true
	}
	if _, err := unix.Write(diagnostics.socket, unsafe.Slice((*byte)(unsafe.Pointer(&request)), request.Header.Len)); err != nil {
		return false
	}
	var reply unix.NlMsghdr // its type is NLMSG_ERROR if there is no such socket
	_, err := unix.Read(diagnostics.socket, unsafe.Slice((*byte)(unsafe.Pointer(&reply)), unix.SizeofNlMsghdr))
	return err == nil && reply.Type == unix.SOCK_DIAG_BY_FAMILY
}
