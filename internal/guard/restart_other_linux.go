//go:build !amd64

package guard

import "golang.org/x/net/bpf"

// canRestartCalls is false: arm64 has decided how a call is restarted before a tracer is told of the signal.
const canRestartCalls = false

func restartInterruptedCall(int, []bpf.Instruction) {}
