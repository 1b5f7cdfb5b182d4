//go:build linux || darwin

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFormatSize(t *testing.T) {
	for size, expected := range map[int64]string{0: "0 KiB", 1: "1 KiB", 1025: "2 KiB", 3 << 19: "1.5 MiB", 1 << 30: "1.0 GiB"} {
		assert.Equal(t, expected, formatSize(size))
	}
}

func TestFormatRulePath(t *testing.T) {
	t.Setenv("HOME", "/missing/home")
	for _, row := range []struct{ path, workDir, expected string }{
		{"/missing/home/project/out", "/missing/home/project", "./out"},
		{"/missing/home/project", "/missing/home/project", "."},
		{"/missing/home/other", "/missing/home/project", "~/other"},
		{"/missing/home/other", "/missing", "~/other"},
		{"/missing/data", "/missing/home/project", "/missing/data"},
	} {
		assert.Equal(t, row.expected, formatRulePath(row.path, row.workDir))
	}
}
