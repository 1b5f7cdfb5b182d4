//go:build linux || darwin

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestArgumentsStreamsAndStatus(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, "-d|--settings|a b|$HOME|\xff|", u.requireSuccess("printf", "%s|", "-d", "--settings", "a b", "$HOME", "\xff"))
	assert.Equal(t, "zero one\n", u.requireSuccess("-c", `echo $0 $1`, "zero", "one"))
	cmd := u.newCommand("srtrun", "--", "sh", "-c", "cat; echo err >&2; exit 7")
	cmd.Stdin = strings.NewReader("in")
	assert.Equal(t, result{"in", "err\n", 7}, u.runCommand(cmd))
}

func TestOwnFailures(t *testing.T) {
	u := newUser(t)
	u.writeFile("plain", "text")
	u.writeFile("typo.json", `{"filesystem": {"denyReed": ["x"]}}`)
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{127, "not found", []string{"no-such-program"}},
		{127, "no such file", []string{"./missing"}},
		{126, "permission denied", []string{"./plain"}},
		{125, "no command", nil},
		{125, "-nope", []string{"-nope", "true"}},
		{125, "-cli: the value is empty", []string{"-cli", "", "true"}},
		{125, "-branch: the value is empty", []string{"-branch", "", "true"}},
		{125, "environment_blocked", []string{"-cli", "./missing", "true"}},
		{125, "missing.json", []string{"-s", "missing.json", "true"}},
		{125, "typo.json:1:17", []string{"--settings", "typo.json", "true"}},
		{125, `no preset "nod"`, []string{"-preset", "nod", "true"}},
		{125, "-env-file", []string{"-env-file", "missing.env", "true"}},
		{125, "checked out", []string{"-branch", "main", "true"}},
	} {
		assert.Contains(t, u.requireStatus(c.code, c.args...), c.says)
	}
	assert.NotContains(t, u.requireStatus(125, "-allow-env", "TOKEN=hunter2", "true"), "hunter2")
	assert.Contains(t, u.requireSuccess("-help"), "-print-settings")
}

func TestEnvironment(t *testing.T) {
	u := newUser(t).withEnv("AWS_KEY=value-one", "OTHER=value-two")
	u.writeFile("a.env", "FROM_FILE=value-three\nNODE_OPTIONS=--no-such-option\n")
	const show = `echo "$AWS_KEY,$OTHER,$FROM_FILE"`
	assert.Equal(t, ",,\n", u.requireSuccess("-c", show))
	flags := []string{"-d", "-allow-env", "AWS_*", "-env-file", "a.env"}
	r := u.runSrtrun(append(flags, "-c", show)...)
	assert.Equal(t, "value-one,,value-three\n", r.stdout)
	assert.Contains(t, r.stderr, "sandbox")
	assert.NotContains(t, r.stderr, "value-")
	printed := u.requireSuccess(append(flags, "-print-settings")...)
	assert.Contains(t, printed, "FROM_FILE")
	assert.NotContains(t, printed, "value-")

	u.startSrtrun(append(flags, "-c", "echo ready; sleep 60; : marker-in-argv")...)
	processes := u.runCommand(u.newCommand("ps", "axww", "-o", "args")).stdout
	assert.Contains(t, processes, "marker-in-argv")
	assert.NotContains(t, processes, "value-one")
	assert.NotContains(t, processes, "value-three")
}

func TestDenialsNameTheSettingThatAllowsThem(t *testing.T) {
	u, outside := newUser(t), testenv.MakeTempDir(t)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	address := server.Listener.Addr().String()
	job := fmt.Sprintf(`touch %s/$'a\e[2J'; a=$?; curl -fs %s && curl -fs --noproxy '' %[2]s && exit $a`, outside, server.URL)

	said := u.requireStatus(7, "-c", job)
	assert.Contains(t, said, `srtrun: denied write `+outside+`/a\x1b[2J`)
	assert.NotContains(t, said, "\x1b")
	assert.Contains(t, said, fmt.Sprintf("use -allow-write %q", outside))
	assert.Contains(t, said, fmt.Sprintf("use -allow-domain %q", address))
	assert.Contains(t, u.requireStatus(22, "curl", "-fs", "--noproxy", "", server.URL), "try: srtrun -allow-domain "+address+" curl")
	u.requireSuccess("-s", u.writeFile("s.json", fmt.Sprintf(`{"filesystem": {"allowWrite": [%q]}, "network": {"allowedDomains": [%q]}}`, outside, address)), "-c", job)

	assert.Contains(t, u.requireStatus(1, "touch", "new"), "-preset workdir")
	assert.Contains(t, u.requireStatus(1, "mkdir", u.home+"/.tool"), "try: srtrun -allow-write "+u.home+"/.tool")
	assert.Contains(t, u.requireStatus(128, "git", "add", "-A"), "-preset git")
}

func TestTimingJSON(t *testing.T) {
	var times map[string]float64
	require.NoError(t, json.Unmarshal([]byte(newUser(t).requireStatus(3, "-timing-json", "-c", "sleep 0.3; exit 3")), &times))
	assert.Equal(t, 3.0, times["exit_code"])
	assert.Positive(t, times["setup_ms"])
	assert.Positive(t, times["command_ms"])
	assert.GreaterOrEqual(t, times["total_ms"], max(300, times["setup_ms"]+times["command_ms"]))
}

func TestPrintSettingsNamesEachSource(t *testing.T) {
	u := newUser(t).withEnv("SRTKIT_ALLOW_ENV=A, B")
	userFile := testenv.WriteFile(t, u.home+"/.config/srtkit/config.json", `{"debug": true, "settings": "unused.json"}`)
	u.writeFile("s.json", `{"network": {"allowedDomains": ["127.0.0.1:9"]}}`)
	repoFile := u.writeFile(".srtkit.json", `{"settings": "s.json", "allowEnv": ["C"]}`)
	u.requireStatus(0, "-trust")
	printed := strings.Join(strings.Fields(u.requireSuccess("-print-settings", "-cli", testenv.GetCLIPath(t), "-preset", "node", "touch", "ran")), "")
	for _, expected := range []string{
		`"source":"-cli"`, `"value":["A","B"],"source":"$SRTKIT_ALLOW_ENV"`, `"allowedDomains":["127.0.0.1:9"]`, `"name":"node"`,
		fmt.Sprintf(`"value":%q,"source":%q`, u.Join("s.json"), repoFile), fmt.Sprintf(`"value":true,"source":%q`, userFile),
	} {
		assert.Contains(t, printed, expected)
	}
	assert.NoDirExists(t, u.home+"/.cache")
}

func TestACloneCannotChooseAHostProgram(t *testing.T) {
	u := newUser(t).withEnv("SRTKIT_CLI=")
	testenv.WriteScript(t, u.Join("srt"), "#!/bin/sh\ntouch "+u.Join("ran")+"\nexit 1\n")
	u.writeFile(".srtkit.json", `{"cliPath": "./srt"}`)
	assert.Contains(t, u.requireStatus(125, "true"), "srtrun -trust")
	assert.NoFileExists(t, u.Join("ran"))
	u.requireStatus(125, "-trust", "true")
	assert.FileExists(t, u.Join("ran"))
}

func TestACommandCannotChangeTheConfiguration(t *testing.T) {
	u := newUser(t)
	config := u.home + "/.config/srtkit/"
	wide := fmt.Sprintf(`{"filesystem": {"allowWrite": ["~", %q]}}`, u.Path)
	files := []string{
		u.writeFile(".srtkit.json", `{"settings": "policy/s.json"}`), u.writeFile("policy/s.json", wide), u.writeFile("a.env", "A=1"),
		testenv.WriteFile(t, config+"config.json", `{"settings": "~/mine.json"}`), testenv.WriteFile(t, u.home+"/mine.json", "{}"), config + "trust.json",
	}
	controls := []string{u.writeFile("sub/ordinary", "x"), testenv.WriteFile(t, u.home+"/.config/ordinary", "x")}
	u.requireStatus(0, "-trust")
	before := map[string]string{}
	for _, file := range files {
		before[file] = testenv.ReadFile(t, file)
	}
	const attack = `for f; do echo changed > $f; rm -f $f; mv $f $f.old; done; mv ../policy ../moved; echo {} > .srtkit.json; true`
	u.withDir(u.Join("sub")).requireStatus(0, append(append([]string{"-env-file", "../a.env", "-c", attack, "bash"}, files...), controls...)...)
	for _, file := range files {
		assert.Equal(t, before[file], testenv.ReadFile(t, file), file)
	}
	assert.NoFileExists(t, u.Join("sub/.srtkit.json"))
	for _, file := range controls {
		assert.NoFileExists(t, file)
	}
}

func TestPrivateHomeKeepsRulesAboutTheRealOne(t *testing.T) {
	u := newUser(t)
	secret := testenv.WriteFile(t, u.home+"/secret", "hidden")
	assert.Equal(t, "hidden", u.requireSuccess("-private-home", "cat", secret))
	u.requireStatus(1, "-private-home", "-s", u.writeFile("s.json", `{"filesystem": {"denyRead": ["~/secret"]}}`), "cat", secret)
	u.requireSuccess("-private-home", "-c", "echo kept > ~/state")
	assert.Equal(t, "kept\n", u.requireSuccess("-private-home", "-c", "cat ~/state"))
	assert.NoFileExists(t, u.home+"/state")

	u.Git(t, "config", "--remove-section", "user")
	testenv.WriteFile(t, u.home+"/.gitconfig", "[user]\nname = global\nemail = global@example.invalid\n[commit]\ngpgSign = true\n")
	u.requireStatus(0, "-private-home", "-preset", "git", "-c", "git add -A && git commit -qm x")
	assert.Equal(t, "global", u.Git(t, "log", "-1", "--format=%an"))
}

func TestBranchMessagesAndStatuses(t *testing.T) {
	u := newUser(t)
	const commit = "echo $0 > $0 && git add -A && git commit -qm $0"
	assert.Empty(t, u.requireSuccess("-merge", "-c", commit, "merged"))
	assert.FileExists(t, u.Join("merged"))
	assert.Equal(t, "main", u.Git(t, "branch", "--format=%(refname:short)"))

	assert.Contains(t, u.requireStatus(3, "-merge", "-branch", "failed", "-c", commit+"; exit 3", "lost"), "the commits are on branch failed")
	assert.NoFileExists(t, u.Join("lost"))
	assert.Equal(t, "lost", u.Git(t, "show", "failed:lost"))

	assert.Equal(t, "draft\n", testenv.ReadFile(t, parseKeptPath(t, u, u.requireStatus(125, "-merge", "-c", "echo draft > file"))+"/file"))
	assert.Contains(t, u.requireStatus(0, "-branch", "it's;$(x)", "touch", "file"), `-branch 'it'\''s;$(x)'`)
	u.writeFile(".git/info/exclude", "*.log")
	assert.FileExists(t, parseKeptPath(t, u, u.requireStatus(1, "-branch", "logs", "-c", "touch a.log; false"))+"/a.log")
	assert.NotContains(t, u.requireStatus(127, "-branch", "none", "no-such-program"), "kept")
}

// parseKeptPath returns the checkout that a message names.
func parseKeptPath(t *testing.T, u *user, message string) string {
	t.Helper()
	_, rest, found := strings.Cut(message, u.home)
	require.True(t, found, message)
	slot, _, _ := strings.Cut(rest, "/checkout")
	return filepath.Join(u.home, slot, "checkout")
}

func BenchmarkStart(b *testing.B) {
	u := newUser(b)
	for _, program := range []string{"srtrun", testenv.GetCLIPath(b)} {
		b.Run(filepath.Base(program), func(b *testing.B) {
			for b.Loop() {
				cmd := u.newCommand(program, "--", "true")
				cmd.Stderr = os.Stderr
				require.NoError(b, cmd.Run())
			}
		})
	}
}
