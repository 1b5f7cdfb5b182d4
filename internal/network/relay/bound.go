package relay

import (
	"fmt"
	"os"
	"strings"
)

// IsBound reports whether a socket has port as its own, in the network of a Linux process.
func IsBound(pid string, port uint16) bool {
	const timeWait = "06"
	suffix := fmt.Sprintf(":%04X", port)
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		rows, _ := os.ReadFile("/proc/" + pid + "/net/" + table) // IPv6 may be off
		for row := range strings.Lines(string(rows)) {
			// A row starts with its number, the local and the remote address, and the state.
			if fields := strings.Fields(row); len(fields) > 3 && strings.HasSuffix(fields[1], suffix) && fields[3] != timeWait {
				return true
			}
		}
	}
	return false
}
