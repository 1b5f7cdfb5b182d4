//go:build linux

package srtexec_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func requireBlocked(t *testing.T, reason settings.Reason, err error) srtexec.BlockedError {
	t.Helper()
	require.ErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
	var blocked *srtexec.BlockedError
	require.ErrorAs(t, err, &blocked)
	assert.Equal(t, reason, blocked.Reason, "%v", err)
	assert.NotEmpty(t, blocked.Command)
	assert.NotEmpty(t, blocked.Fix)
	return *blocked
}

// makePathWithout makes PATH a directory of the tools that srt needs, less one.
func makePathWithout(t *testing.T, missing string) string {
	t.Helper()
	requireSandbox(t)
	t.Setenv(host.CLIVar, testenv.GetCLIPath(t))
	dir := testenv.MakeTempDir(t)
	for _, tool := range []string{"node", "bash", "bwrap", "socat", "rg", "sh", "true", "mkdir", "dirname", "chmod"} {
		if path, err := exec.LookPath(tool); tool != missing && assert.NoError(t, err) {
			require.NoError(t, os.Symlink(path, filepath.Join(dir, tool)))
		}
	}
	t.Setenv("PATH", dir)
	return dir
}

func TestAMissingToolBlocks(t *testing.T) {
	for tool, reason := range map[string]settings.Reason{
		"node": settings.NodeMissing, "bash": settings.ShellMissing,
		"bwrap": settings.DependenciesMissing, "socat": settings.DependenciesMissing, "rg": settings.DependenciesMissing,
	} {
		t.Run(tool, func(t *testing.T) {
			makePathWithout(t, tool)
			_, err := srtexec.New(srtexec.Config{})
			requireBlocked(t, reason, err)
		})
	}
}

// The bwrap here stands for a host that cannot be made without changing this one.
func TestAFailingSandboxBlocks(t *testing.T) {
	for text, reason := range map[string]settings.Reason{
		"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted":      settings.AppArmorUserns,
		"bwrap: setting up uid map: Permission denied":                      settings.AppArmorUserns,
		"apply-seccomp: write /proc/self/setgroups: Permission denied":      settings.AppArmorBwrap,
		"apply-seccomp: write /proc/self/uid_map: Operation not permitted":  settings.SetfcapMissing,
		"bwrap: Creating new namespace failed: Operation not permitted":     settings.UsernsDisabled,
		"bwrap: No permissions to create a new namespace":                   settings.UsernsDisabled,
		"bwrap: Failed to make / slave: Permission denied":                  settings.AppArmorContainer,
		"bwrap: Can't mount proc on /newroot/proc: Operation not permitted": settings.ProcMasked,
		"listen EPERM: operation not permitted srt-mux-1-0.sock":            settings.InsideSandbox,
		"x509: OSStatus -26276":                                             settings.TrustdUnreachable,
		"something new":                                                     settings.Unrecognised,
	} {
		t.Run(string(reason), func(t *testing.T) {
			testenv.WriteScript(t, makePathWithout(t, "bwrap")+"/bwrap", "#!/bin/sh\necho \""+text+"\" >&2; exit 7\n")
			t.Setenv(host.SettingsVar, testenv.WriteFile(t, t.TempDir()+"/s.json", "{}"))
			_, err := srtexec.New(srtexec.Config{})
			for _, err := range []error{err, srtexec.Command("true").Run()} {
				blocked := requireBlocked(t, reason, err)
				assert.Equal(t, 7, blocked.ExitCode)
				assert.Contains(t, blocked.Command, "bwrap")
				assert.Equal(t, text, blocked.Detail)
			}
		})
	}
}

func TestAWrongSrtBlocks(t *testing.T) {
	t.Parallel()
	requireSandbox(t)
	dir := testenv.MakeTempDir(t)
	testenv.WriteFile(t, dir+"/old/package.json", `{"name": "`+host.Package+`", "version": "0.0.26"}`)
	testenv.WriteFile(t, dir+"/other/package.json", `{"name": "subtitles", "version": "9.0.0"}`)
	for cli, reason := range map[string]settings.Reason{
		dir + "/missing": settings.SrtMissing,
		testenv.WriteScript(t, dir+"/old/dist/cli.js", "#!/usr/bin/env node\n"):   settings.SrtTooOld,
		testenv.WriteScript(t, dir+"/other/dist/cli.js", "#!/usr/bin/env node\n"): settings.SrtNotAnthropic,
		testenv.WriteScript(t, dir+"/srt", "#!/bin/sh\necho srt 1.2.3\n"):         settings.SrtNotAnthropic,
	} {
		_, err := srtexec.New(srtexec.Config{CLIPath: cli})
		requireBlocked(t, reason, err)
	}
}

func TestSrtIsFoundThroughShims(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	for name, shim := range map[string]string{
		"sh": "#!/bin/sh\necho a banner\n'" + testenv.GetCLIPath(t) + "' \"$@\"\n",
		"js": "#!/usr/bin/env node\nrequire('child_process').spawnSync('" + testenv.GetCLIPath(t) + "', process.argv.slice(2), {stdio: 'inherit'})\n",
	} {
		cli := testenv.WriteScript(t, filepath.Join(testenv.MakeTempDir(t), name), shim)
		assert.Equal(t, "1\n", requireSuccess(t, r.withConfig(srtexec.Config{CLIPath: cli}).newCommand("printenv", "SANDBOX_RUNTIME")))
	}
}

func TestInsideASandboxIsBlocked(t *testing.T) {
	t.Parallel()
	for _, allSockets := range []bool{false, true} {
		r := newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{Network: srtexec.Network{AllowAllUnixSockets: allSockets}}})
		cmd := r.newCommand(getHelperCommand("caller", "run", "true")...)
		cmd.Env = append(cmd.Env, host.CLIVar+"="+testenv.GetCLIPath(t))
		assert.Contains(t, requireFailure(t, cmd), "reason=inside_sandbox")
	}
}

func TestOtherFailuresAreNotBlocked(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for _, s := range []srtexec.Settings{
		{Network: srtexec.Network{AllowedDomains: []string{"http://localhost"}}},
		{BwrapPath: "/no/such/bwrap"},
		{Network: srtexec.Network{TLSTerminate: &srtexec.TLSTerminate{CACertPath: "/no/cert", CAKeyPath: "/no/key"}}},
	} {
		_, err := srtexec.New(srtexec.Config{Settings: s})
		require.Error(t, err)
		assert.NotErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
	}
	// With no libraries to load, the agent cannot start, though the host is fine.
	for _, err := range []error{
		r.withFilesystem(srtexec.Filesystem{DenyRead: []string{"/"}, AllowRead: []string{"."}}).newCommand("true").Run(),
		r.newShell("echo 'bwrap: Creating new namespace failed' >&2; exit 1").Run(),
	} {
		require.Error(t, err)
		assert.False(t, errors.Is(err, srtexec.ErrEnvironmentBlocked), "%v", err)
	}
}

func TestRequireGuardBlocksTheFallback(t *testing.T) {
	requireSandbox(t)
	sandbox, err := srtexec.New(srtexec.Config{RequireGuard: true})
	if !testmode.IsGuarded() {
		requireBlocked(t, settings.GuardUnavailable, err)
		return
	}
	require.NoError(t, err)
	assert.NoError(t, sandbox.Close())
}
