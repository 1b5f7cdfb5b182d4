//go:build !amd64 && !arm64

package guard

// srt has no seccomp helper for other processors either.
const auditArch = 0

var (
	olderSyscalls                        []syscall
	compatKeyCalls, compatAttributeCalls []uint32
)
