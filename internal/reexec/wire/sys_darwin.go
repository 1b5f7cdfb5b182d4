package wire

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const fdDir = "/dev/fd"

func receiveWithRights(fd int, b, oob []byte, fds *[]int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	n, oobn, _, _, err := syscall.Recvmsg(fd, b, oob, 0)
	if err == nil {
		for _, passed := range parseRights(oob[:oobn]) {
			syscall.CloseOnExec(passed)
			*fds = append(*fds, passed)
		}
	}
	return n, err
}

func acceptConnection(fd int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	conn, _, err := syscall.Accept(fd)
	if err == nil {
		syscall.CloseOnExec(conn)
	}
	return conn, err
}

// GetPeerCredentials returns the process and user at the other end of a Unix socket.
func GetPeerCredentials(fd int) (pid, uid int, err error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, -1, err
	}
	pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return pid, int(cred.Uid), err
}
