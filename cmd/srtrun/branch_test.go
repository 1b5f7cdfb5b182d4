//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

func TestAdviceLetsGitSwitch(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newUser(t)
	for _, name := range []string{"one", "two"} {
		u.Git(t, "switch", "-qc", name)
		u.writeFile("top", name)
		u.writeFile("sub/a", name)
		u.Git(t, "add", "--all")
		u.Git(t, "commit", "-qm", name)
	}
	assert.Equal(t, "-preset workdir -preset git", u.followAdvice("git", "switch", "-q", "one"))
	assert.Equal(t, "-allow-write "+u.Path, u.withDir(u.Join("sub")).followAdvice("-preset", "git,workdir", "git", "switch", "-q", "two"))
	assert.Equal(t, "## two", u.Git(t, "status", "-sb"))
}
