package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/hostreport"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec/settings"
	"github.com/srtkit/srtkit/srttest"
)

// pathWithout returns a PATH variable, and its one directory, which has what
// srt needs apart from the tools named.
func makePathWithout(t *testing.T, absent ...string) (variable, dir string) {
	dir = testenv.MakeTempDir(t)
	for _, name := range []string{"node", "bwrap", "socat", "rg", "bash", "sh", "which"} {
		if path := host.FindTool(name); path != "" && !slices.Contains(absent, name) {
			require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
		}
	}
	return "PATH=" + dir, dir
}

// blockedReport runs srtdoctor under wrapper, and checks what every blocked report has.
func runBlockedReport(t *testing.T, reason settings.Reason, env []string, wrapper ...string) *hostreport.Report {
	t.Helper()
	_, homeEnv := testenv.MakeHomeEnv(t)
	args := append(wrapper, buildDoctor(t), "-json")
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = testenv.MakeTempDir(t), slices.Concat(os.Environ(), homeEnv, env)
	out, _ := cmd.CombinedOutput()
	var r result
	require.NoError(t, json.Unmarshal(out, &r), "%s", out)
	require.Equal(t, reason, r.Host.Reason, "%s", out)
	assert.Equal(t, exitFindings, cmd.ProcessState.ExitCode())
	assert.Equal(t, "environment_blocked", r.Host.Classification)
	assert.NotEmpty(t, r.Host.Command)
	assert.NotEmpty(t, r.Host.Fix)
	require.NotNil(t, r.Host.ExitCode)
	return r.Host
}

func TestMissingTools(t *testing.T) {
	srttest.Require(t)
	for tool, reason := range map[string]settings.Reason{
		"node": settings.NodeMissing, "bash": settings.ShellMissing,
		"bwrap": settings.DependenciesMissing, "socat": settings.DependenciesMissing, "rg": settings.DependenciesMissing,
	} {
		t.Run(tool, func(t *testing.T) {
			path, _ := makePathWithout(t, tool)
			r := runBlockedReport(t, reason, []string{path})
			if tool != "bash" {
				assert.Contains(t, r.Items, hostreport.Item{Name: tool, State: "not found"})
			}
		})
	}
}

func TestFixNamesThePackageManager(t *testing.T) {
	srttest.Require(t)
	for _, manager := range []string{"apt-get", "dnf", "pacman", "apk"} {
		path, dir := makePathWithout(t, "socat")
		testenv.WriteScript(t, filepath.Join(dir, manager), "#!/bin/sh\nexit 1\n")
		assert.Contains(t, runBlockedReport(t, settings.DependenciesMissing, []string{path}).Fix, "sudo "+manager)
	}
}

func TestWrongSrt(t *testing.T) {
	srttest.Require(t)
	dir := testenv.MakeTempDir(t)
	other := testenv.WriteScript(t, dir+"/srt", "#!/bin/sh\necho 'usage: srt FILE.srt' >&2\nexit 64\n")
	r := runBlockedReport(t, settings.SrtNotAnthropic, []string{host.CLIVar + "=" + other})
	assert.Equal(t, 64, *r.ExitCode)
	assert.Contains(t, r.Items[0].State, "not Anthropic's")

	testenv.WriteFile(t, dir+"/package.json", fmt.Sprintf(`{"name": %q, "version": "0.0.20"}`, host.Package))
	old := testenv.WriteScript(t, dir+"/dist/cli.js", "#!/usr/bin/env node\n")
	assert.Contains(t, runBlockedReport(t, settings.SrtTooOld, []string{host.CLIVar + "=" + old}).Detail, "0.0.20")
}

// Each of these hosts is a throwaway namespace, so the real one stays as it is.
func TestRestrictedHosts(t *testing.T) {
	srttest.Require(t)
	within := func(flags ...string) []string {
		return slices.Concat([]string{"bwrap", "--unshare-user", "--dev-bind", "/", "/"}, flags, []string{"--"})
	}
	// Under another user id, the usual runtime directory would be someone else's.
	runtimeDir := func(t *testing.T) []string {
		dir, err := os.MkdirTemp("/tmp", "r")
		require.NoError(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		return []string{"SRTKIT_RUNTIME_DIR=" + dir}
	}
	helpers := filepath.Join(paths.ResolveExisting(testenv.GetCLIPath(t)), "../../vendor/seccomp")
	for reason, wrapper := range map[settings.Reason][]string{
		settings.UsernsDisabled:     within("--uid", "1000", "--disable-userns"),
		settings.ProcMasked:         within("--uid", "1000", "--ro-bind", "/dev/null", "/proc/loadavg"),
		settings.SetfcapMissing:     within("--uid", "0", "--cap-drop", "ALL"),
		settings.SeccompUnavailable: within("--uid", "1000", "--tmpfs", helpers),
		settings.InsideSandbox:      {testenv.GetCLIPath(t), "--"},
	} {
		t.Run(string(reason), func(t *testing.T) { runBlockedReport(t, reason, runtimeDir(t), wrapper...) })
	}
	runBlockedReport(t, settings.RuntimeDirUnusable, []string{"SRTKIT_RUNTIME_DIR=" + testenv.WriteFile(t, testenv.MakeTempDir(t)+"/file", "")})
}

// These states need a change to the kernel's policy, so a script says what bubblewrap would.
func TestRecordedFailures(t *testing.T) {
	srttest.Require(t)
	for text, reason := range map[string]settings.Reason{
		"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted": settings.AppArmorUserns,
		"bwrap: setting up uid map: Permission denied":                 settings.AppArmorUserns,
		"apply-seccomp: write /proc/self/setgroups: Permission denied": settings.AppArmorBwrap,
		"bwrap: Failed to make / slave: Permission denied":             settings.AppArmorContainer,
		"bwrap: No permissions to create new namespace":                settings.UsernsDisabled,
	} {
		path, dir := makePathWithout(t, "bwrap")
		testenv.WriteScript(t, dir+"/bwrap", fmt.Sprintf("#!/bin/sh\necho %q >&2\nexit 1\n", text))
		r := runBlockedReport(t, reason, []string{path})
		assert.Equal(t, text, r.Detail)
		assert.Equal(t, 1, *r.ExitCode)
		assert.Contains(t, r.Command, "bwrap")
	}
}

func TestSettingsAreCheckedOnABlockedHost(t *testing.T) {
	srttest.Require(t)
	path, dir := makePathWithout(t, "bwrap", "socat", "rg")
	_, env := testenv.MakeHomeEnv(t)
	cmd := exec.Command(buildDoctor(t), testenv.WriteFile(t, dir+"/srt.json", `{"mandatoryDenySearchDepth": 50}`))
	cmd.Env = append(env, path)
	out, _ := cmd.CombinedOutput()
	assert.Regexp(t, `mandatoryDenySearchDepth: .*\(value\)`, string(out))
}

func TestInstallRunsNoSandbox(t *testing.T) {
	srttest.Require(t)
	path, dir := makePathWithout(t, "bwrap")
	testenv.WriteScript(t, dir+"/bwrap", "#!/bin/sh\nexit 1\n")
	home, env := testenv.MakeHomeEnv(t)
	installed := filepath.Join(home, ".cache/srtkit/srt", host.PinnedVersion, "node_modules/.bin/srt")
	require.NoError(t, os.MkdirAll(filepath.Dir(installed), 0o755))
	require.NoError(t, os.Symlink(testenv.GetCLIPath(t), installed))
	cmd := exec.Command(buildDoctor(t), "-install")
	cmd.Env = append(env, path)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "is at "+installed)
	assert.NotContains(t, string(out), "classification")
}
