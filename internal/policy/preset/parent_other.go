//go:build !linux && !darwin

package preset

func getParentName() string { return "" }
