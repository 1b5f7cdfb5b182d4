package relay

import "net"

// spliceStream copies nothing: macOS has no splice(2).
func spliceStream(_, _ *net.TCPConn) (readErr, writeErr error) { return nil, nil }
