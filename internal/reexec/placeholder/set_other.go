//go:build !linux

package placeholder

// Sweep has nothing to do: only bubblewrap needs placeholders.
func Sweep(_, _ string) {}
