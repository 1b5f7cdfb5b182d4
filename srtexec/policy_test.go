//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// specialNames holds what a shell, a glob or JSON would each treat specially.
const specialNames = `my [pro]ject é*? 'x' "y" $z`

func makeSpecialDirs(t *testing.T) *fixture {
	r := newFixtureDirs(t)
	r.dir, r.home = filepath.Join(r.dir, specialNames), filepath.Join(r.home, specialNames)
	require.NoError(t, os.Mkdir(r.dir, 0o755))
	require.NoError(t, os.Mkdir(r.home, 0o755))
	return r
}

func TestDenyRulesAreEnforced(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ entry, file string }{
		{".env", ".env"},
		{"./conf/", "conf/a"},
		{"conf/**", "conf/a/b"},
		{"*.key", "a.key"},
		{"**/.env", "a/b/c/d/e/.env"},
		{"**/.env", ".env"},
		{"**/secrets/**", "a/secrets/b"},
		{"conf/*/token?", "conf/x/token1"},
		{"[ab].pem", "b.pem"},
		{"odd[1].txt", "odd[1].txt"},
		{"{a,b}.txt", "{a,b}.txt"},
		{"~/**/*.pem", "~/a/b.pem"},
		{"DIR/file", "file"},
		{"DIR/**/*.key", "a/b.key"},
		{"link", "target/file"},
		{"link/file", "target/file"},
		{"**/*.lnk", "target/file"},
	} {
		t.Run(c.entry, func(t *testing.T) {
			r := makeSpecialDirs(t)
			file := filepath.Join(r.dir, c.file)
			if rest, inHome := strings.CutPrefix(c.file, "~"); inHome {
				file = r.home + rest
			}
			testenv.WriteFile(t, file, "secret\n")
			require.NoError(t, os.Symlink("target", r.dir+"/link"))
			require.NoError(t, os.Symlink("target/file", r.dir+"/a.lnk"))
			entry, open := []string{strings.Replace(c.entry, "DIR", r.dir, 1)}, []string{r.dir, "~"}
			const tamper = `echo x >>"$1" || rm "$1" || mv "$1" moved || mv "$(dirname "$1")" moved`

			assert.NotContains(t, requireFailure(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: open, DenyRead: entry}).newCommand("cat", file)), "secret\n")
			requireFailure(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: open, DenyWrite: entry}).newShell(tamper, file))
			assert.Equal(t, "secret\n", requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: open}).newShell(`cat "$1" && `+tamper, file)), "without the rule")
			assert.Equal(t, "secret\nx\n", testenv.ReadFile(t, file))
		})
	}
}

func TestALiteralEntryIsNeverAPattern(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("a1", "one")
	r.writeFile("a[1]", "two")
	literal := r.withFilesystem(srtexec.Filesystem{Literal: srtexec.Paths{DenyRead: []string{"a[1]"}}})
	assert.Equal(t, "one", requireSuccess(t, literal.newCommand("cat", "a1")))
	requireFailure(t, literal.newCommand("cat", "a[1]"))
	requireFailure(t, r.withFilesystem(srtexec.Filesystem{DenyRead: []string{"a[1]"}}).newCommand("cat", "a1"))
}

func TestThePolicyIsReadAtEachStart(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: []string{"**/.env"}})
	requireSuccess(t, r.newShell("mkdir -p a/b && echo secret >a/b/.env && cat a/b/.env "))
	requireSuccess(t, exec.Command("git", "init", "-q", r.dir+"/nested"))
	assert.Contains(t, requireFailure(t, r.newCommand("cat", "a/b/.env")), "Permission denied")
	assert.Contains(t, requireFailure(t, r.newCommand("touch", "nested/.git/hooks/second")), "Read-only")

	// srt follows a link out of the tree, and so must the fast search.
	elsewhere := testenv.WriteFile(t, testenv.MakeTempDir(t)+"/.env", "secret")
	requireSuccess(t, r.newCommand("cat", elsewhere))
	require.NoError(t, os.Symlink(filepath.Dir(elsewhere), r.dir+"/out"))
	requireFailure(t, r.newCommand("cat", elsewhere))
}

func TestUnenforceableRulesAreRejected(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	require.NoError(t, os.Symlink(r.home, r.dir+"/planted"))
	r.writeFile("bad\xff/.env", "secret")
	for expected, fs := range map[string]srtexec.Filesystem{
		"no directory to start from": {DenyRead: []string{"/**/.env"}},
		"not UTF-8":                  {DenyRead: []string{"**/.env"}},
		"symbolic link":              {AllowWrite: []string{"planted"}},
		"create it first":            {AllowWrite: []string{"~/.out.txt"}},
	} {
		assert.ErrorContains(t, r.withFilesystem(fs).newCommand("true").Run(), expected)
	}
	_, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"$HOME/x"}}}})
	assert.ErrorContains(t, err, `write "~/x"`)
}

func TestAllowWrite(t *testing.T) {
	t.Parallel()
	r := makeSpecialDirs(t)
	r.writeFile("reports/a.csv", "")
	r = r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"out/deep", "~/.cache", "v1.2/", "/Users/nobody/x"}})
	requireSuccess(t, r.newShell(`touch out/deep/a "$HOME/.cache/b" v1.2/c`))
	requireFailure(t, r.newCommand("touch", "out/sibling"))
	requireFailure(t, r.newCommand("touch", "reports/a.csv"))
	assert.NoDirExists(t, "/Users/nobody")
	assert.ErrorContains(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"reports/*.csv"}}).newCommand("true").Run(), "grants nothing on Linux")

	link := filepath.Join(testenv.MakeTempDir(t), "link")
	require.NoError(t, os.Symlink(r.dir, link))
	cmd := r.withFilesystem(writableWorkDir).newCommand("touch", "through-link")
	cmd.Dir = link
	requireSuccess(t, cmd)
}

func TestNoWriteIsSilentlyDiscarded(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("hidden/open/file", "")
	r = r.withFilesystem(srtexec.Filesystem{DenyRead: []string{r.dir + "/hidden"}, AllowWrite: []string{r.dir, r.dir + "/hidden/open"}})
	assert.Contains(t, requireFailure(t, r.newCommand("touch", "hidden/new")), "Read-only")
	requireSuccess(t, r.newCommand("touch", "hidden/open/new"))
	assert.FileExists(t, r.dir+"/hidden/open/new")

	for _, cmd := range []*exec.Cmd{r.newCommand("true"), r.openInstance().Command("true")} {
		cmd.Dir = r.dir + "/hidden"
		assert.ErrorContains(t, cmd.Run(), "the policy hides "+cmd.Dir)
	}
	program := testenv.WriteScript(t, r.dir+"/hidden/program", "#!/bin/sh\n")
	assert.ErrorContains(t, r.newCommand(program).Run(), "the policy hides "+program)
}

func TestADeniedFileThatComesLater(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, AllowRead: []string{"~"}, DenyRead: []string{"later", "~/a/b/later"}})
	requireFailure(t, r.newShell("echo x >later"))

	for _, file := range []string{"/a/b/later", "/.aws/credentials"} {
		s := startSession(t, r.newShell("echo; read _"))
		s.readLine()
		testenv.WriteFile(t, r.home+"/unrelated", "")
		testenv.WriteFile(t, r.home+file, "secret")
		require.Error(t, s.Wait())
		assert.ErrorContains(t, srtexec.Inspect(s.Cmd).Err, "was made after the sandbox started")
	}
}

func TestOrdinaryPoliciesWork(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	self, _ := os.Executable()
	cli, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	testenv.WriteFile(t, r.home+"/file", "")
	for hidden, file := range map[string]string{"~": r.home + "/file", "/tmp": self, os.TempDir(): r.home, filepath.Dir(self): self, filepath.Dir(filepath.Dir(cli)): cli} {
		hiding := r.withFilesystem(srtexec.Filesystem{DenyRead: []string{hidden}, AllowWrite: []string{"."}})
		requireSuccess(t, hiding.newShell(`touch here "$TMPDIR/there"`))
		assert.Equal(t, "0 1 2 ", requireSuccess(t, hiding.newCommand(getHelperCommand("fds", "3")...)))
		if strings.HasPrefix(file, strings.Replace(hidden, "~", r.home, 1)) {
			requireFailure(t, hiding.newCommand("ls", file))
		}
	}

	long := filepath.Join(r.dir, strings.Repeat("long,", 40))
	require.NoError(t, os.Mkdir(long, 0o755))
	for _, tmp := range []string{long, r.dir + "/missing"} {
		requireSuccess(t, newCallerCommand(t, []string{"TMPDIR=" + tmp}, "run", "true"))
	}
}

func TestSrtsOwnSwitchesWork(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	rg, err := exec.LookPath("rg")
	require.NoError(t, err)
	r.writeFile("a/b/c/.bashrc", "")
	for _, s := range []srtexec.Settings{
		{EnableWeakerNestedSandbox: true}, {AllowNestedUserNamespaces: true}, {Ripgrep: srtexec.Ripgrep{Command: rg}}, {MandatoryDenySearchDepth: 4},
	} {
		s.Filesystem = writableWorkDir
		r := r.withConfig(srtexec.Config{Settings: s})
		requireSuccess(t, r.newCommand("touch", "file"))
		requireFailure(t, r.newCommand("touch", r.home+"/file"))
		assert.Equal(t, s.AllowNestedUserNamespaces, r.newCommand("unshare", "-U", "true").Run() == nil)
		assert.Equal(t, s.MandatoryDenySearchDepth == 0 && !testmode.IsGuarded(), r.newCommand("touch", "a/b/c/.bashrc").Run() == nil)
	}
}

func TestExecutableReplacedOrDeleted(t *testing.T) {
	t.Parallel()
	for _, replacement := range []string{"", "#!/bin/sh\necho the replacement ran\n"} {
		cmd := newCallerCommand(t, nil, "replaced", replacement)
		copied := filepath.Join(testenv.MakeTempDir(t), "program")
		requireSuccess(t, exec.Command("cp", cmd.Path, copied))
		moved := exec.Command(copied, cmd.Args[1:]...)
		moved.Dir, moved.Env = cmd.Dir, cmd.Env
		assert.Equal(t, "still works\n", requireSuccess(t, moved))
	}
}

func TestSrtInWritableDirectoryIsProtected(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	cli, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	before, after, _ := strings.Cut(cli, "/node_modules/")
	requireSuccess(t, exec.Command("cp", "-R", before+"/node_modules", r.dir))
	local := r.dir + "/node_modules/" + after
	protected := r.withConfig(srtexec.Config{CLIPath: local, Settings: srtexec.Settings{Filesystem: writableWorkDir}})
	for _, attack := range []string{`touch "$1"`, "mkdir node_modules/@anthropic-ai/node_modules", "mv node_modules old"} {
		requireFailure(t, protected.newShell(attack, local))
		requireSuccess(t, r.withFilesystem(writableWorkDir).newShell(attack+"; [ ! -d old ] || mv old node_modules", local))
	}
}

func TestConcurrentPoliciesAreIsolated(t *testing.T) {
	t.Parallel()
	const policies = 6
	var rigs []*fixture
	var servers []*countingServer
	for range policies {
		server := newServer(t, "127.0.0.1:0", false)
		servers = append(servers, server)
		rigs = append(rigs, newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{
			Filesystem: writableWorkDir, Network: srtexec.Network{AllowedDomains: []string{server.addr}},
		}}))
	}
	var wg sync.WaitGroup
	for i, r := range rigs {
		wg.Go(func() {
			for j := range policies {
				cmd := r.newShell(`touch "$1/from$3" 2>/dev/null && echo wrote; curl -sS -f --noproxy '' "$2"; curl -sS -f "$2"`, rigs[j].dir, servers[j].URL, fmt.Sprint(i))
				var stderr strings.Builder
				cmd.Stderr = &stderr
				out, err := cmd.Output()
				assert.Equal(t, map[bool]string{true: "wrote\nhellohello"}[i == j], string(out), "policy %d on target %d: %v: %s", i, j, err, &stderr)
			}
		})
	}
	wg.Wait()
	for i, r := range rigs {
		assert.Equal(t, []string{fmt.Sprint("from", i)}, listNames(t, r.dir))
		assert.EqualValues(t, 2, servers[i].hits.Load())
	}
}

func TestManyRules(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	add := func(from, to int) {
		for i := from; i < to; i++ {
			r.writeFile(fmt.Sprintf("%s%d.key", strings.Repeat("n", 200), i), "secret")
		}
	}
	r = r.withFilesystem(srtexec.Filesystem{DenyRead: []string{"*.key"}})
	add(0, 600) // too long for srt's command line
	assert.NotContains(t, requireFailure(t, r.newShell("cat *.key")), "secret")
	add(600, 3100)
	err := r.newCommand("true").Run()
	require.ErrorContains(t, err, "deny whole directories")
	assert.NotErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
}
