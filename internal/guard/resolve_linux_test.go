package guard

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/violation"
)

// newTestCall returns a call by the test's own thread, whose working directory is
// the grant root/project. The host's root stands for the sandbox's.
func newTestCall(t *testing.T) (c *call, root string) {
	root = testenv.MakeTempDir(t)
	for _, name := range []string{"project/dir/file", "project/frozen", "project/secret", "project/masked", "project/.git/HEAD", "project/later.key/file", "project/public.key", "outside/file", "cache/file"} {
		testenv.WriteFile(t, filepath.Join(root, name), "")
	}
	for name, target := range map[string]string{
		"relative": "dir/file", "absolute": root + "/outside", "dangling": "dir/missing", "loop": "loop", "up": "dir/..", "slashed": "dir/file/",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, "project", name)))
	}
	require.NoError(t, os.Link(root+"/project/frozen", root+"/project/hardlink"))
	t.Chdir(root + "/project")
	hostRoot, err := unix.Open("/", pathOnly, 0)
	require.NoError(t, err)
	runtime.LockOSThread()
	project := protected.Project{Dir: root + "/project", Homes: []string{root + "/home"}, Grants: []string{root + "/project"}, Depth: 3}
	g := newGuard(Spec{
		LockFile:  root + "/lock",
		Protected: &protected.Rules{Project: project, Denials: protected.Denials{Paths: []string{root + "/project/frozen"}}},
		Hidden:    policy.HiddenNames{Globs: []protected.Glob{{Base: root, Pattern: "**/*.key"}}, Visible: []string{root + "/project/public.key"}},
		Mounts: []wrap.Mount{
			{Op: wrap.ReadOnly, Source: "/", Dest: "/"},
			{Op: wrap.Bind, Source: root + "/cache", Dest: root + "/cache"},
			{Op: wrap.ReadOnly, Source: "/dev/null", Dest: root + "/project/secret", Substitute: wrap.Unreadable},
			{Op: wrap.ReadOnly, Source: "/copy", Dest: root + "/project/masked", Substitute: wrap.Mask},
			{Op: wrap.Proc, Dest: "/proc"},
		},
	}, Events{})
	g.hostRoot, g.Root = hostRoot, hostRoot
	c = &call{Guard: g, notification: notification{tid: uint32(unix.Gettid())}}
	t.Cleanup(func() {
		for _, fd := range append(c.descriptors, hostRoot) {
			_ = unix.Close(fd)
		}
		g.tasks.close()
		g.rootLock.close()
		runtime.UnlockOSThread()
	})
	return c, root
}

func TestPathResolution(t *testing.T) {
	c, root := newTestCall(t)
	dir, err := os.Open("dir")
	require.NoError(t, err)
	defer dir.Close()
	cwd, inDir := operand{dir: unix.AT_FDCWD}, operand{dir: int(dir.Fd())}
	const unresolved = ""
	for _, row := range []struct {
		operand        operand
		text, expected string
		err            error
	}{
		{cwd, "dir/file", "project/dir/file", nil},
		{cwd, "./dir//file", "project/dir/file", nil},
		{cwd, root + "/outside/file", "outside/file", nil},
		{cwd, "../outside/file", "outside/file", nil},
		{cwd, "missing", "project/missing", unix.ENOENT},
		{cwd, "missing/../dir", unresolved, nil},
		{cwd, "dir/file/", unresolved, nil},
		{cwd, "dir/file/below", "project/dir/file/below", unix.ENOTDIR},
		{cwd, "", unresolved, nil},
		{cwd, "relative", "project/dir/file", nil},
		{cwd.withNoFollow(), "relative", "project/relative", nil},
		{cwd.withNoFollow(), "absolute/", "outside", nil},
		{cwd.asEntry(), "absolute/", "project/absolute", nil},
		{cwd.asEntry(), "absolute/file", "outside/file", nil},
		{cwd.asEntry(), "dir/..", unresolved, nil},
		{cwd, "absolute/../cache", "cache", nil},
		{cwd, "dangling", "project/dir/missing", unix.ENOENT},
		{cwd, "up/frozen", "project/frozen", nil},
		{cwd, "loop", unresolved, nil},
		{cwd, "slashed", unresolved, nil},
		{cwd, "/proc/self/cwd/dir", "project/dir", nil},
		{cwd, "/dev/fd/" + strconv.Itoa(inDir.dir) + "/file", "project/dir/file", nil},
		{cwd, "/proc/self/root" + root + "/outside", "outside", nil},
		{inDir, "file", "project/dir/file", nil},
		{inDir.withFlags(unix.AT_EMPTY_PATH), "", "project/dir", nil},
		{inDir.withFlags(unix.AT_REMOVEDIR), "file", unresolved, nil},
		{operand{dir: 999}, "file", unresolved, nil},
	} {
		p := c.resolvePath(row.operand, row.text)
		if row.expected == unresolved {
			assert.Nil(t, p, row.text)
		} else if assert.NotNil(t, p, row.text) {
			assert.Equal(t, row.expected, strings.TrimPrefix(p.path, root+"/"), row.text)
			assert.Equal(t, row.err, p.err, row.text)
		}
	}
}

func TestAuthorization(t *testing.T) {
	c, _ := newTestCall(t)
	const allowed = ""
	for _, row := range []struct {
		path     string
		op       protected.Op
		expected violation.Reason
	}{
		{"dir/file", protected.Write, allowed},
		{"new", protected.MakeDir, allowed},
		{"dir/file", protected.Remove, allowed},
		{"relative", protected.Write, allowed},
		{"../outside/file", protected.Write, violation.NotGranted},
		{"absolute/file", protected.Write, violation.NotGranted},
		{"frozen", protected.Write, violation.DenyWrite},
		{"frozen", protected.Remove, violation.DenyWrite},
		{"up/frozen", protected.ChangeMetadata, violation.DenyWrite},
		{"hardlink", protected.Write, violation.ProtectedHardLink},
		{"secret", protected.Write, violation.DenyRead},
		{"later.key", protected.Remove, violation.DenyRead},
		{"later.key/file", protected.Write, violation.DenyRead},
		{"public.key", protected.Write, allowed},
		{"new.key", protected.Write, allowed},
		{"masked", protected.Write, violation.DenyWrite},
		{".bashrc", protected.Write, violation.ProtectedName},
		{".BASHRC", protected.Write, violation.ProtectedName},
		{"dir/.mcp.json", protected.Write, violation.ProtectedName},
		{".claude", protected.MakeDir, allowed},
		{".claude", protected.MakeLink, violation.ProtectedName},
	} {
		c.isWrite, c.targetsInode = true, true
		p := c.resolvePath(operand{dir: unix.AT_FDCWD}, row.path)
		require.NotNil(t, p, row.path)
		assert.Equal(t, row.expected, c.findDenialReason(p, row.op), "%s, operation %d", row.path, row.op)
	}
}
