package wire

import "syscall"

const fdDir = "/proc/self/fd"

func receiveWithRights(fd int, b, oob []byte, fds *[]int) (int, error) {
	n, oobn, _, _, err := syscall.Recvmsg(fd, b, oob, syscall.MSG_CMSG_CLOEXEC)
	if err == nil {
		*fds = append(*fds, parseRights(oob[:oobn])...)
	}
	return n, err
}

func acceptConnection(fd int) (int, error) {
	conn, _, err := syscall.Accept4(fd, syscall.SOCK_CLOEXEC)
	return conn, err
}

// GetPeerCredentials returns the process and user at the other end of a Unix socket.
func GetPeerCredentials(fd int) (pid, uid int, err error) {
	cred, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0, -1, err
	}
	return int(cred.Pid), int(cred.Uid), nil
}
