//go:build linux || darwin

package assertion

import "github.com/srtkit/srtkit/internal/sandbox"

func stopIdleWorkers() { sandbox.Trim() }
