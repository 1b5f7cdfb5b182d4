//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

func TestTheHomeShowsOnlyWhatIsHarmless(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	var secrets []string
	for _, name := range strings.Fields(`.bash_history .env .config/new-tool/token .local/share/x/auth.json .cache/huggingface/token .mozilla/a/logins.json
		Library/Cookies/a snap/firefox/a .cargo/credentials.toml .m2/settings.xml .config/git/credentials`) {
		secrets = append(secrets, testenv.WriteFile(t, r.home+"/"+name, "hunter2 "))
	}
	require.NoError(t, os.Symlink(".env", r.home+"/shortcut"))
	read := append([]string{"cat", r.home + "/shortcut"}, secrets...)
	notes := testenv.WriteFile(t, r.home+"/notes/a", "notes")

	hidden := r.withConfig(srtexec.Config{})
	assert.NotContains(t, requireFailure(t, hidden.newCommand(read...)), "hunter2")
	assert.Equal(t, "notes", requireSuccess(t, hidden.newCommand("cat", notes)))
	assert.Contains(t, requireFailure(t, hidden.newCommand("touch", r.home+"/new")), "Read-only")
	assert.Equal(t, "hunter2 ", requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~/.env"}}).newCommand("cat", secrets[1])))

	const inStores = 2
	shown := requireFailure(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~"}}).newCommand(read...))
	assert.Equal(t, 1+len(secrets)-inStores, strings.Count(shown, "hunter2"))
}

func TestWhatTheHostDoesInTheHomeIsNotSeenAndStopsNothing(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{DenyRead: []string{"~/.netrc", "~/.later"}})
	testenv.WriteFile(t, r.home+"/.netrc", "hunter2")
	s := startSession(t, r.newShell(`echo; until [ -e stop ]; do cat ~/.netrc ~/.docker/config.json ~/.later; done 2>/dev/null; true`))
	s.readLine()
	requireSuccess(t, r.runHostScript(`cd ~; mkdir .docker; echo hunter2 | tee .docker/config.json >.later; for i in $(seq 20); do echo hunter2 >new; mv new .netrc; done`))
	r.writeFile("stop", "")
	out, err := s.closeAndWait()
	require.NoError(t, err, s.stderr.String())
	assert.Empty(t, out)
}

func TestStoresStayHiddenWhereTheHomeIsShown(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	target := testenv.WriteFile(t, r.home+"/dotfiles/aws-credentials", "hunter2")
	requireSuccess(t, r.runHostScript(`mkdir ~/.aws; ln -s "$1" ~/.aws/credentials`, target))
	requireFailure(t, r.withConfig(srtexec.Config{}).newCommand("cat", target))
	requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~/.aws"}}).newCommand("cat", target))

	s := startSession(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"~"}}).newShell("echo; read _; cat ~/.kube/config"))
	s.readLine()
	testenv.WriteFile(t, r.home+"/.kube/config", "hunter2")
	_, err := s.closeAndWait()
	require.Error(t, err)
	assert.ErrorIs(t, srtexec.Inspect(s.Cmd).Err, srtexec.ErrSandboxStopped)
}

func TestToolchainsAndGitsIdentityWorkWithNoSettings(t *testing.T) {
	r := newFixtureDirs(t)
	// Each program prints a file from elsewhere in its installation.
	path := os.Getenv("PATH")
	tools := map[string]string{
		".nvm/versions/node/v22/bin/a": ".nvm/versions/node/v22/lib/data",
		".pyenv/shims/b":               ".pyenv/versions/3/data",
		".cargo/bin/c":                 ".rustup/toolchains/stable/data",
		".local/share/mise/shims/d":    ".local/share/mise/installs/x/data",
		".unheard-of/bin/e":            ".unheard-of/lib/data",
		".local/bin/f":                 "go/pkg/mod/data",
	}
	for program, data := range tools {
		testenv.WriteScript(t, r.home+"/"+program, "#!/bin/sh\ncat "+testenv.WriteFile(t, r.home+"/"+data, "."))
		path += ":" + r.home + "/" + program[:len(program)-2]
	}
	testenv.WriteScript(t, r.home+"/.tools/g/bin/g", "#!/bin/sh\nprintf .")
	require.NoError(t, os.Symlink(r.home+"/.tools/g/bin/g", r.home+"/.local/bin/g"))
	t.Setenv("PATH", path)
	testenv.WriteFile(t, r.home+"/.gitconfig", "[include]\npath = ~/.identity\n")
	testenv.WriteFile(t, r.home+"/.identity", "[user]\nname = A\n")
	r = r.withConfig(srtexec.Config{})
	assert.Equal(t, ".......A\n", requireSuccess(t, r.newShell("a && b && c && d && e && f && g && git config user.name")))

	for _, name := range []string{".unheard-of/login.json", ".unheard-of/tokens/a", ".local/share/keys", ".cargo/config.toml"} {
		requireFailure(t, r.newCommand("cat", testenv.WriteFile(t, r.home+"/"+name, `token = "hunter2"`)))
	}
	offPath := testenv.WriteScript(t, r.home+"/.other/tool", "#!/bin/sh\n")
	requireSuccess(t, r.newCommand(offPath))
	assert.ErrorContains(t, r.openInstance().Command(offPath).Run(), fmt.Sprintf("the policy hides %s, which lies in %s; add it to allowRead", offPath, r.home))
}

func TestCreatedSymlinkExposesNothing(t *testing.T) {
	r := newFixtureDirs(t)
	secret := testenv.WriteFile(t, r.home+"/.tool/secret", "hunter2")
	require.NoError(t, os.Symlink(r.home+"/.tool", r.dir+"/bin"))
	t.Setenv("PATH", os.Getenv("PATH")+":"+r.dir+"/bin")
	requireFailure(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"bin"}}).newCommand("cat", secret))
	requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~/.tool"}}).newCommand("cat", secret))
}
