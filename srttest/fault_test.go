//go:build linux

package srttest

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestFailWritesCoversEachSystemCall(t *testing.T) {
	box := newGuardedBox(t)
	box.File(t, "source", "0123456789")
	const prelude = "import os, shutil; fd = os.open('out.db', os.O_WRONLY | os.O_CREAT | os.O_TRUNC); "
	for name, c := range map[string]struct {
		line    []string
		content string
	}{
		"shell":    {[]string{"bash", "-c", "printf 0123456789 >out.db"}, "0123"},
		"append":   {[]string{"bash", "-c", "printf 012 >out.db; printf 345 >>out.db"}, "0123"},
		"cp":       {[]string{"cp", "source", "out.db"}, "0123"},
		"cat":      {[]string{"sh", "-c", "cat source >out.db"}, "0123"},
		"Go":       {ProbeWrite("out.db"), "writ"},
		"sendfile": {[]string{"python3", "-c", prelude + "shutil.copyfile('source', 'out.db')"}, "0123"},
		"pwrite":   {[]string{"python3", "-c", prelude + "assert os.pwrite(fd, b'abcdef', 1) == 4; os.pwrite(fd, b'x', 0)"}, "\x00abcd"},
		"writev":   {[]string{"python3", "-c", prelude + "assert os.writev(fd, [b'a', b'', b'bcdef']) == 4; os.writev(fd, [b'x'])"}, "abcd"},
		"pwritev":  {[]string{"python3", "-c", prelude + "assert os.pwritev(fd, [b'abc', b'def'], 1) == 4; os.pwritev(fd, [b'x'], 0)"}, "\x00abcd"},
		"symlink":  {[]string{"bash", "-c", "ln -s out.db link; printf 0123456789 >link"}, "0123"},
	} {
		t.Run(name, func(t *testing.T) {
			defer os.Remove(box.Dir + "/out.db")
			box.FailWrites(t, "*.db", syscall.ENOSPC, AfterBytes(4))
			out, err := box.Command(c.line[0], c.line[1:]...).CombinedOutput()
			assert.Error(t, err)
			assert.Regexp(t, "(?i)no space left", string(out))
			assert.Equal(t, c.content, testenv.ReadFile(t, box.Dir+"/out.db"))
		})
	}
}

func TestFailWritesMatchesOnlyItsPattern(t *testing.T) {
	box := newGuardedBox(t, WithoutDefaultRules())
	out := box.AllowedDir(t)
	for _, pattern := range []string{out.Join("*.db"), "~/.cache", "src/**/*.o", "exact"} {
		box.FailWrites(t, pattern, syscall.EIO)
	}
	script := `mkdir -p $0/d ~/.cache/d src/a/b; for f in $0/a.db $0/a.dbx $0/d/b.db ~/.cache/d/x ~/.cachex src/a/b/c.o src/c.o c.o exact exact2; do echo >$f 2>&- || basename $f; done`
	failed, err := box.Command("bash", "-c", script, out.Path).Output()
	require.NoError(t, err)
	assert.Equal(t, "a.db\nx\nc.o\nc.o\nexact\n", string(failed))
}

func TestFaultEndsInRunningSandbox(t *testing.T) {
	box := newGuardedBox(t)
	end := box.FailWrites(t, "out", syscall.EDQUOT)
	box.File(t, "source", "text")
	instance := box.Open(t)
	out, _ := instance.Command("cp", "source", "out").CombinedOutput()
	assert.Contains(t, string(out), "quota exceeded")
	end()
	assert.NoError(t, instance.Command("cp", "source", "out").Run())
	assert.Empty(t, box.box.GetConfig().Intercepted.Writes)
}

func TestEachRunOfAnAssertionGetsTheSameByteLimit(t *testing.T) {
	box := newGuardedBox(t)
	key := box.SecretFile(t, "key")
	box.FailWrites(t, "log", syscall.ENOSPC, AfterBytes(3))
	box.AssertDenied(t, key, "sh", "-c", `printf abc >log && cat "$0"`, key.Path)
	assert.Equal(t, "abc1", runShell(t, box, "printf abc >log && cat log && echo >log 2>&-"))
}

func TestFaultMisuseFailsTheTest(t *testing.T) {
	box := newGuardedBox(t)
	for expected, test := range map[string]func(t *recorder){
		`no write to "other"`: func(t *recorder) {
			box.FailWrites(t, "other", syscall.EIO)
			box.Run(t, "sh -c 'echo >out; touch other'")
		},
		`no write to "out"`: func(t *recorder) {
			box.FailWrites(t, "out", syscall.EIO, AfterBytes(1))
			box.Run(t, "sh -c 'echo >out'")
		},
		`no write to "control"`: func(t *recorder) {
			key := box.SecretFile(t, "key")
			box.FailWrites(t, "control", syscall.EIO)
			box.AssertDenied(t, key, "sh", "-c", `cat "$0" >control`, key.Path)
		},
		"errno 0":       func(t *recorder) { box.FailWrites(t, "out", 0) },
		"byte count -1": func(t *recorder) { box.FailWrites(t, "out", syscall.EIO, AfterBytes(-1)) },
	} {
		assert.Contains(t, recordTest(t, test).failures, expected)
	}
}
