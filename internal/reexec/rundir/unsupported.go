//go:build !linux && !darwin

package rundir

// GetCurrentPath returns "": no sandbox runs on this system.
func GetCurrentPath() string { return "" }
