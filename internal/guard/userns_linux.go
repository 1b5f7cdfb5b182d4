package guard

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// compatUnshare is the number of unshare for 32-bit programs. clone has one number on both processors.
var compatUnshare = map[string]uint32{"amd64": 310, "arm64": 337}[runtime.GOARCH]

const compatClone = 120

// denyUserNamespaces denies CLONE_NEWUSER to the calls with the numbers clone and unshare, and otherwise falls through.
func denyUserNamespaces(clone, unshare uint32) block {
	// The flags of clone3 are in memory, where a filter cannot read them. Programs fall back to clone.
	return append(branchIfAny(returnAction(actionENOSYS), unix.SYS_CLONE3), branchIfAny(matchFlags(0, unix.CLONE_NEWUSER, actionEPERM), clone, unshare)...)
}
