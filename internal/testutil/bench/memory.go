//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"syscall"
)

// printMemoryRows prints the resident memory of srtrun's largest process, which is usually the guard's, as a job grows.
func printMemoryRows(fx *fixture) {
	for _, fileCount := range []int{0, 1000, 10_000, 100_000} {
		dir := fx.makeTree(fileCount, 0)
		cmd := exec.Command(fx.self, "-peak", fx.getSrtrunPath(), "-allow-write", ".", "-c", "find . -mindepth 1 -delete")
		cmd.Dir = dir
		newRunner(dir, exec.Command, fx.getSrtrunPath(), "-allow-write", ".", "true")() // fills the layout cache, so that Node does not start
		fmt.Printf("memory: srtrun removes %d files: %s", fileCount, must(cmd.Output()))
	}
}

// printPeakMemory is the child that runs line. The benchmark's own size would otherwise be inherited as the peak.
func printPeakMemory(line []string) {
	cmd := exec.Command(line[0], line[1:]...)
	panicOnError(cmd.Run())
	fmt.Printf("%d MiB\n", cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
}
