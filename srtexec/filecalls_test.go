//go:build linux

package srtexec_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

var _ = addHelper("file-calls", func(args []string) error {
	seed, _ := strconv.ParseUint(args[0], 10, 64)
	count, _ := strconv.Atoi(args[1])
	dir, err := os.Getwd()
	c := &fileCalls{Rand: rand.New(rand.NewPCG(seed, 0)), dir: dir, names: args[2:]}
	if c.names[0] == "racing" {
		c.runRace()
	}
	for range count {
		fmt.Println(strings.ReplaceAll(c.makeNextCall(), dir, "DIR"))
	}
	return err
})

// fileCalls makes random calls about a few names in its directory, and never leaves that.
type fileCalls struct {
	*rand.Rand
	dir   string
	names []string
	open  []int
}

func pickRandom[T any](c *fileCalls, from ...T) T { return from[c.IntN(len(from))] }

func (c *fileCalls) pickRelativePath() string {
	path := pickRandom(c, c.names...)
	for range pickRandom(c, 0, 0, 1, 1, 2) {
		path += pickRandom(c, "/", "/", "/", "//", "/./") + pickRandom(c, c.names...)
	}
	return path
}

// pickOperand returns a directory descriptor and a path, spelled in one of many ways.
func (c *fileCalls) pickOperand() (int, string) {
	path := c.pickRelativePath() + pickRandom(c, "", "", "", "", "", "", "", "", "/", "/.")
	switch c.IntN(12) {
	case 0:
		return unix.AT_FDCWD, c.dir + "/" + path
	case 1:
		return unix.AT_FDCWD, "/proc/self/cwd/" + path
	case 2:
		return unix.AT_FDCWD, "../" + filepath.Base(c.dir) + "/" + path
	case 3:
		return c.pickDescriptor(), path
	case 4:
		return unix.AT_FDCWD, fmt.Sprint(pickRandom(c, "/proc/self/fd/", "/dev/fd/"), c.pickDescriptor(), pickRandom(c, "", "/"+path))
	}
	return unix.AT_FDCWD, path
}

// pickDescriptor returns one whose file can still be reached by its name, or a number that is not open.
func (c *fileCalls) pickDescriptor() int {
	const closed = 999
	fd := pickRandom(c, append(c.open, closed)...)
	name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	if _, err := os.Lstat(name); err != nil {
		return closed
	}
	return fd
}

// keepDescriptor moves a descriptor to a number that is the same in every run.
func (c *fileCalls) keepDescriptor(fd int) {
	slot := 100 + c.IntN(6)
	_ = unix.Dup3(fd, slot, 0)
	_ = unix.Close(fd)
	c.open = append(c.open, slot)
}

func (c *fileCalls) makeNextCall() string {
	dir, path := c.pickOperand()
	dir2, path2 := c.pickOperand()
	fd, mode := c.pickDescriptor(), pickRandom(c, uint32(0o777), 0o755, 0o755, 0o700, 0o666, 0o640, 0o500, 0o1777)
	if os.Geteuid() != 0 { // the guard does not move a directory that it cannot look through
		mode |= unix.S_IXUSR
	}
	noFollow := pickRandom(c, 0, 0, unix.AT_SYMLINK_NOFOLLOW)
	times := []unix.Timespec{{Sec: 1000}, {Sec: c.Int64N(1000)}}
	flags := pickRandom(c, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR) | unix.O_NONBLOCK | pickRandom(c, 0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL) |
		pickRandom(c, 0, 0, 0, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_DIRECTORY, unix.O_CLOEXEC)
	opened := func(fd int, err error) string {
		if err != nil {
			return err.Error()
		}
		status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		closeOnExec, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		_, err = unix.Write(fd, []byte(path[len(path)-1:]))
		c.keepDescriptor(fd)
		return fmt.Sprint(status&(unix.O_ACCMODE|unix.O_APPEND|unix.O_NONBLOCK), closeOnExec, err)
	}
	say := func(call string, details ...any) string { return fmt.Sprintln(call, dir, path, details) }
	switch c.IntN(24) {
	case 0, 1, 2, 3:
		return say("open", flags, opened(unix.Openat(dir, path, flags, mode)))
	case 4:
		how := unix.OpenHow{Flags: uint64(flags), Resolve: pickRandom(c, uint64(0), unix.RESOLVE_BENEATH, unix.RESOLVE_NO_SYMLINKS)}
		if flags&unix.O_CREAT != 0 {
			how.Mode = uint64(mode)
		}
		return say("openat2", how, opened(unix.Openat2(dir, path, &how)))
	case 5, 6, 7:
		return say("mkdir", unix.Mkdirat(dir, path, mode))
	case 8, 9:
		how := pickRandom(c, 0, unix.AT_REMOVEDIR)
		return say("unlink", how, unix.Unlinkat(dir, path, how))
	case 10, 11, 12:
		how := pickRandom(c, uint(0), 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
		return say("rename", dir2, path2, how, unix.Renameat2(dir, path, dir2, path2, how))
	case 13:
		return say("symlink", unix.Symlinkat(pickRandom(c, "", c.dir+"/")+c.pickRelativePath(), dir, path))
	case 14:
		how := pickRandom(c, 0, unix.AT_SYMLINK_FOLLOW)
		if strings.Contains(path, "/fd/") { // linking the entry in /proc itself fails either way, but not with the same errno
			how = unix.AT_SYMLINK_FOLLOW
		}
		return say("link", dir2, path2, how, unix.Linkat(dir, path, dir2, path2, how))
	case 15:
		return say("chmod", noFollow, unix.Fchmodat(dir, path, mode, noFollow), fd, unix.Fchmod(fd, mode))
	case 16:
		return say("utimes", noFollow, unix.UtimesNanoAt(dir, path, times, noFollow), fd, unix.Futimes(fd, nil))
	case 17:
		return say("chown", noFollow, unix.Fchownat(dir, path, os.Getuid(), -1, noFollow), fd, unix.Fchown(fd, -1, os.Getgid()))
	case 18:
		return say("truncate", unix.Truncate(path, c.Int64N(4)))
	case 19:
		return say("xattr", unix.Setxattr(path, "user.a", []byte{byte(mode)}, 0), unix.Lremovexattr(path2, "user.a"), fd, unix.Fsetxattr(fd, "user.b", nil, unix.XATTR_CREATE))
	case 20:
		return say("access", unix.Faccessat2(dir, path, unix.W_OK|pickRandom(c, uint32(0), unix.X_OK), noFollow))
	case 21:
		return say("mkfifo", unix.Mknodat(dir, path, unix.S_IFIFO|mode, 0))
	case 22:
		unnamed, err := unix.Openat(dir, pickRandom(c, ".", path), unix.O_TMPFILE|unix.O_RDWR, mode)
		if err == nil {
			defer unix.Close(unnamed)
			err = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(unnamed), dir2, path2, unix.AT_SYMLINK_FOLLOW)
		}
		return say("tmpfile", dir2, path2, err)
	}
	return say("umask", unix.Umask(pickRandom(c, 0, 0o022, 0o077)))
}

// runRace keeps up calls whose path another thread changes between two names of one length.
func (c *fileCalls) runRace() {
	var path atomic.Uint64
	address := uintptr(unsafe.Pointer(&path))
	go func() {
		for {
			for _, name := range []string{"harmles\x00", ".bashrc\x00", "keep/ab\x00", ".envrc\x00\x00"} {
				path.Store(*(*uint64)(unsafe.Pointer(&[]byte(name)[0])))
			}
		}
	}()
	go func() {
		for cwd := unix.AT_FDCWD; ; {
			if fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(cwd), address, unix.O_WRONLY|unix.O_CREAT|unix.O_NONBLOCK, 0o644, 0, 0); errno == 0 {
				_, _ = unix.Write(int(fd), []byte("raced"))
				_ = unix.Close(int(fd))
			}
			_, _, _ = unix.Syscall(unix.SYS_FCHMODAT, uintptr(cwd), address, 0o600)
			_, _, _ = unix.Syscall(unix.SYS_UNLINKAT, uintptr(cwd), address, 0)
		}
	}()
}

// describeTree lists all that a program could learn about the files under root, less the times that the clock set.
func describeTree(t *testing.T, root string) (lines []string) {
	t.Helper()
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) != nil {
			return nil
		}
		line := fmt.Sprintf("%s %o %d", path, stat.Mode, stat.Nlink)
		if stat.Mtim.Sec < 1000 && stat.Mode&unix.S_IFMT != unix.S_IFIFO { // writing to a FIFO on a read-only mount leaves its time
			line += fmt.Sprint(" at ", stat.Mtim.Sec)
		}
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			require.NoError(t, os.Chmod(path, fs.FileMode(stat.Mode&0o777|0o700)))
		case unix.S_IFLNK:
			target, _ := os.Readlink(path)
			line += " to " + target
		case unix.S_IFREG:
			content, _ := os.ReadFile(path)
			line += fmt.Sprintf(" %q", content)
		}
		attributes := make([]byte, 100)
		n, _ := unix.Llistxattr(path, attributes)
		lines = append(lines, strings.ReplaceAll(line, root, "")+string(attributes[:max(0, n)]))
		return nil
	})
	return lines
}

// `make stress` sets SRTKIT_SEEDS higher.
func TestProgramsCannotTellTheGuardFromTheKernel(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixture(t)
	succeeded := map[string]bool{}
	passed := openFile(t, testenv.WriteFile(t, testenv.MakeTempDir(t)+"/passed", ""), os.O_RDWR)
	const defaultSeedCount = 25
	seedCount := getTestSize(t, "SRTKIT_SEEDS", defaultSeedCount)
	for seed := range seedCount {
		line := getHelperCommand("file-calls", strconv.Itoa(seed), "400", "a", "b", "c")
		native, guarded := newHostCommand(line), r.newCommand(line...)
		for _, cmd := range []*exec.Cmd{native, guarded} {
			cmd.Dir = testenv.MakeTempDir(t) + "/work"
			require.NoError(t, os.Mkdir(cmd.Dir, 0o755))
		}
		if seed%2 == 1 { // the guard then leaves no change of attributes to the kernel
			native.Stdin, guarded.Stdin = passed, passed
		}
		expected, got := strings.Split(requireSuccess(t, native), "\n"), strings.Split(requireSuccess(t, guarded), "\n")
		for i, call := range expected {
			require.Equal(t, call, got[i], "seed %d, call %d", seed, i/2)
			if name, _, _ := strings.Cut(call, " "); strings.Contains(call, "<nil>") {
				succeeded[name] = true
			}
		}
		require.Equal(t, describeTree(t, native.Dir), describeTree(t, guarded.Dir), "seed %d", seed)
	}
	if seedCount >= defaultSeedCount {
		assert.Len(t, succeeded, 15, "each kind of call must have worked at some time")
	}
}

func TestTmpfileIsLinkedOnceFromUnsearchableDirectory(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	requireSuccess(t, r.newCommand(getHelperCommand("link-from-shut")...))
	assert.FileExists(t, r.dir+"/named")
}

var _ = addHelper("link-from-shut", func([]string) error {
	if err := os.Mkdir("shut", 0o700); err != nil {
		return err
	}
	unnamed, err := unix.Open("shut", unix.O_TMPFILE|unix.O_RDWR, 0o600)
	return errors.Join(err, os.Chmod("shut", 0o600),
		unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(unnamed), unix.AT_FDCWD, "named", unix.AT_SYMLINK_FOLLOW))
})

func TestNoSequenceOfCallsChangesAProtectedName(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	names := []string{"racing", "a", "b", "keep", "ab", ".bashrc", ".claude", "settings.json", ".git", "config", "hooks", "x.frozen", "secret"}
	protectedPart := func(dir string) (lines []string) {
		for _, name := range []string{"keep", ".bashrc", ".envrc", ".claude/settings.json", ".git/config", ".git/hooks", "secret"} {
			_, err := os.Stat(filepath.Join(dir, name)) // through any link
			lines = append(append(lines, fmt.Sprint(name, err == nil)), describeTree(t, filepath.Join(dir, name))...)
		}
		for _, line := range describeTree(t, dir) {
			if strings.Contains(strings.Fields(line + " .")[0], ".frozen") {
				lines = append(lines, line)
			}
		}
		return lines
	}
	for seed := range getTestSize(t, "SRTKIT_SEEDS", 25) / 3 {
		r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{"keep", "**/*.frozen"}, DenyRead: []string{"secret"}})
		for _, name := range []string{"keep/ab", ".bashrc", ".git/config", ".git/hooks/a", "a/x.frozen", "secret"} {
			r.writeFile(name, "original")
		}
		before := protectedPart(r.dir)
		line := getHelperCommand("file-calls", append([]string{strconv.Itoa(seed), "3000"}, names...)...)
		requireSuccess(t, r.newCommand(line...))
		require.Equal(t, before, protectedPart(r.dir), "seed %d", seed)
		if seed == 0 {
			bare := newHostCommand(line)
			bare.Dir = r.dir
			requireSuccess(t, bare)
			require.NotEqual(t, before, protectedPart(r.dir), "without a sandbox")
		}
	}
}
