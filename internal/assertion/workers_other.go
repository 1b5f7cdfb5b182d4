//go:build !linux && !darwin

package assertion

func stopIdleWorkers() {}
