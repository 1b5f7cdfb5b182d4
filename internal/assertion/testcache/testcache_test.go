//go:build unix

package testcache

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTrackedPathStartsInModule(t *testing.T) {
	for _, path := range []string{"/usr/bin/env", "testcache.go"} {
		absolute, _ := filepath.Abs(path)
		assert.True(t, strings.HasPrefix(GetTrackedPath(path), GetModuleRoot()+"/"))
		assert.Equal(t, absolute, filepath.Clean(GetTrackedPath(path)))
	}
}
