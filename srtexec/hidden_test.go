//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// poll-file reads a file as fast as it can, and prints it if it has any content.
var _ = addHelper("poll-file", func(args []string) error {
	fmt.Println()
	for {
		if content, _ := os.ReadFile(args[0]); len(content) > 0 {
			fmt.Print(string(content))
			return nil
		}
	}
})

// `make stress` sets SRTKIT_TRIES to 1,000.
func TestAPollingReaderNeverGetsAHiddenName(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	rows := []struct{ rule, existing, read string }{
		{".env", ".env", ".env"}, {".env", "", ".env"}, {"**/.env", "a/.env", "a/.env"}, {"**/.env", "", "a/.env"}, {"vault", "", "vault/key"},
	}
	for _, row := range rows {
		r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{DenyRead: []string{row.rule}})
		publish := func() {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(r.dir, row.read)), 0o755))
			require.NoError(t, os.Rename(r.writeFile("staged", "hunter2"), filepath.Join(r.dir, row.read)))
		}
		for range getTestSize(t, "SRTKIT_TRIES", 25) / len(rows) {
			r.dir = testenv.MakeTempDir(t)
			if row.existing != "" {
				r.writeFile(row.existing, "hunter2")
			}
			s := startSession(t, r.newCommand(getHelperCommand("poll-file", row.read)...))
			s.readLine()
			publish()
			time.Sleep(10 * time.Millisecond)
			_ = s.Process.Kill()
			output, _ := s.closeAndWait()
			require.Empty(t, output, "%+v", row)
		}
		r.dir = testenv.MakeTempDir(t)
		s := startSession(t, r.withFilesystem(srtexec.Filesystem{}).newCommand(getHelperCommand("poll-file", row.read)...))
		s.readLine()
		publish()
		output, _ := s.closeAndWait()
		assert.Equal(t, "hunter2", output, "without the rule")
	}
}

func TestLaterGlobMatchIsUnreachable(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	for _, attack := range []string{
		"cat a/x.key", "cat <>a/x.key", "cd a; cat /proc/self/cwd/x.key", "ln -s a/x.key link; cat link", "ln a/x.key link; cat link",
		"mv a/x.key plain; cat plain", "mv a b; cat b/x.key", "a/x.key", "cat a/dir.key/file", "mv a/dir.key/file plain; cat plain",
		`python3 -c 'import os; print(open("/proc/self/fd/%d" % os.open("a/x.key", os.O_PATH)).read())'`,
	} {
		for _, rules := range [][]string{{"**/*.key"}, nil} {
			r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: rules})
			s := startSession(t, r.newShell("echo; read _; "+strings.Replace(attack, "python3", "/usr/bin/python3", 1)+"; echo finished"))
			s.readLine()
			testenv.WriteScript(t, r.dir+"/a/x.key", "#!/bin/echo hunter2\n")
			r.writeFile("a/dir.key/file", "hunter2")
			output, err := s.closeAndWait()
			require.NoError(t, err, attack)
			assert.Equal(t, rules == nil, strings.Contains(output, "hunter2"), "%s, under %q", attack, rules)
		}
	}
}

func TestACommandReadsTheMatchesThatItMakes(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: []string{"**/*.pem", "**/certs/**"}, AllowRead: []string{"**/public.pem"}})
	s := startSession(t, r.newShell(`set -e; echo 1 >a.pem; echo 2 >b; mv b b.pem; mkdir -p d/e; echo 3 >d/e/c; mv d certs; echo 4 >$TMPDIR/t.pem; echo >>a.pem
		echo; read _; cat a.pem b.pem certs/e/c $TMPDIR/t.pem public.pem | xargs; rm -r a.pem certs`))
	s.readLine()
	r.writeFile("public.pem", "5")
	fmt.Fprintln(s.in)
	output, err := s.closeAndWait()
	require.NoError(t, err, s.stderr.String())
	assert.Equal(t, "1 2 3 4 5\n", output)
}

func TestEveryDenyRuleIsEnforcedOrRejected(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	for _, name := range []string{"secrets/key.txt", composed + "/key.txt", "a,b/key.txt", "key." + decomposed} {
		r.writeFile(name, "hunter2")
	}
	const enforced = ""
	for _, row := range []struct{ rule, file, rejection string }{
		{"secrets/*.{txt,pem}", "secrets/key.txt", enforced},
		{"{keys,secret{s,z}}", "secrets/key.txt", enforced},
		{decomposed, composed + "/key.txt", enforced},
		{decomposed + "/*.txt", composed + "/key.txt", enforced},
		{"*." + composed, "key." + decomposed, enforced},
		{"a,b/*.txt", "a,b/key.txt", enforced},
		{`secrets\key.txt`, "", "backslash"},
		{"secrets,keys", "", "list"},
		{"secrets:~/keys", "", "list"},
		{"file:///secrets", "", "URL"},
		{"Secrets", "", `where the disk has "secrets"`},
		{"Secrets/*.txt", "", `where the disk has "secrets"`},
		{"!secrets", "", "negate"},
		{"secrets/[!.]*", "", "negated set"},
		{"secrets/*.@(txt|pem)", "", "group"},
		{"key{1..3}", "", "range"},
		{`"secrets"`, "", "quotes"},
	} {
		for script, fs := range map[string]srtexec.Filesystem{
			`cat "$1"`: {DenyRead: []string{row.rule}}, `echo x >>"$1"`: {AllowWrite: []string{"."}, DenyWrite: []string{row.rule}},
		} {
			cmd := r.withFilesystem(fs).newShell(script, row.file)
			if row.rejection == enforced {
				assert.NotContains(t, requireFailure(t, cmd), "hunter2")
				requireSuccess(t, r.withFilesystem(writableWorkDir).newShell(script, row.file))
			} else if err := cmd.Start(); assert.ErrorContains(t, err, row.rejection, row.rule) {
				assert.ErrorContains(t, err, strconv.Quote(row.rule))
			}
		}
	}
	requireSuccess(t, r.withFilesystem(srtexec.Filesystem{Literal: srtexec.Paths{DenyRead: []string{"secrets,keys"}}}).newCommand("true"))
}

func TestTooManyRulesAreRejected(t *testing.T) {
	t.Parallel()
	newFixtureDirs(t)
	for expected, rules := range map[string][]string{
		"denyRead has 2001 patterns": slices.Repeat([]string{"**/a"}, 2001), "denyRead has 3000000 entries": slices.Repeat([]string{"a"}, 3_000_000),
	} {
		_, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: rules}}})
		assert.ErrorContains(t, err, expected)
	}
}

func TestGitsConfigurationHoldsNoToken(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).initRepository()
	requireSuccess(t, r.runHostScript(`git config --global http.extraHeader 'Authorization: hunter2' && git config --global include.path .more &&
		git config --file ~/.more github.token hunter2 && git remote add origin https://me:hunter2@127.0.0.1/a.git`))
	const script = "cat ~/.gitconfig ~/.more .git/config; git config --list; git remote get-url origin"
	for _, fs := range []srtexec.Filesystem{{}, writableWorkDir, {AllowRead: []string{"~"}}} {
		output := requireSuccess(t, r.withFilesystem(fs).newShell(script))
		assert.NotContains(t, output, "hunter2")
		assert.Contains(t, output, "user.email=a@example.invalid")
		assert.Contains(t, output, "\nhttps://127.0.0.1/a.git\n")
	}
	for _, name := range []string{"~/.gitconfig", "~/.more", ".git/config"} {
		assert.Contains(t, requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{name}}).newShell(script)), "hunter2", name)
	}

	s := startSession(t, r.withFilesystem(writableWorkDir).newShell("echo; read _; git config --list"))
	s.readLine()
	requireSuccess(t, r.runHostScript("git config --global user.name B"))
	output, err := s.closeAndWait()
	require.NoError(t, err, "the host may change its configuration meanwhile")
	assert.NotContains(t, output, "hunter2")
}
