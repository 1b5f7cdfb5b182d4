// Package usage measures a sandbox's resource usage, and enforces its limits.
package usage

import (
	"errors"
	"fmt"
	"time"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// Max returns the greater of each field of a and b.
func Max(a, b settings.Usage) settings.Usage {
	return settings.Usage{CPU: max(a.CPU, b.CPU), PeakMemory: max(a.PeakMemory, b.PeakMemory)}
}

// ErrLimit is srtexec.ErrLimit.
var ErrLimit = errors.New("the sandbox passed a limit")

// ValidateLimits returns an error if a field of l is negative.
func ValidateLimits(l settings.Limits) error {
	if l.Memory < 0 || l.CPU < 0 || l.Procs < 0 {
		return fmt.Errorf("a limit cannot be negative: %+v", l)
	}
	return nil
}

// CheckLimits returns an ErrLimit that names the first limit in l that u or procs exceeds, or nil.
func CheckLimits(l settings.Limits, u settings.Usage, procs int) error {
	switch {
	case l.Memory > 0 && u.PeakMemory > l.Memory:
		return fmt.Errorf("%w: its memory limit is %s, and it used %s", ErrLimit, formatMebibytes(l.Memory), formatMebibytes(u.PeakMemory))
	case l.CPU > 0 && u.CPU > l.CPU:
		return fmt.Errorf("%w: its CPU time limit is %v, and it used %v", ErrLimit, l.CPU, u.CPU.Round(time.Millisecond))
	case l.Procs > 0 && procs > l.Procs:
		return fmt.Errorf("%w: its limit on processes (procs) is %d, and it had %d", ErrLimit, l.Procs, procs)
	}
	return nil
}

func formatMebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
