package host

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// packageManagers lists the command that installs packages on each kind of system.
var packageManagers = [][]string{
	{"apt-get", "install", "-y", "--no-install-recommends"},
	{"dnf", "install", "-y"},
	{"pacman", "-S", "--needed", "--noconfirm"},
	{"zypper", "--non-interactive", "install"},
	{"apk", "add"},
}

func findPackageManager() []string {
	for _, m := range packageManagers {
		if FindTool(m[0]) != "" {
			return m
		}
	}
	return packageManagers[0]
}

func formatInstallCommand(packages ...string) string {
	return "sudo " + strings.Join(slices.Concat(findPackageManager(), packages), " ")
}

// Install installs what is missing of bubblewrap, socat, ripgrep and the pinned
// srt. It writes each step to log before it takes it.
func Install(ctx context.Context, log io.Writer) error {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		return NewBlockedError(settings.UnsupportedOS, "srtdoctor -install", -1, runtime.GOOS+" is not supported")
	}
	// srt is installed first: it needs no privileges, so it succeeds even if the packages fail.
	if err := installSrt(ctx, log); err != nil {
		return err
	}
	return installPackages(ctx, log)
}

func runLogged(ctx context.Context, log io.Writer, dir string, args ...string) error {
	line := strings.Join(args, " ")
	fmt.Fprintln(log, "running:", line)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", line, err)
	}
	return nil
}

func installPackages(ctx context.Context, log io.Writer) error {
	var missing []string
	for _, p := range [][2]string{{"bwrap", "bubblewrap"}, {"socat", "socat"}, {"rg", "ripgrep"}} {
		if runtime.GOOS == "linux" && FindTool(p[0]) == "" {
			missing = append(missing, p[1])
		}
	}
	if missing == nil {
		return nil
	}
	m := findPackageManager()
	var sudo []string
	if os.Geteuid() != 0 {
		sudo = []string{"sudo", "-n"}
	}
	if FindTool(m[0]) == "" || sudo != nil && exec.CommandContext(ctx, "sudo", "-n", "true").Run() != nil {
		blocked := NewBlockedError(settings.DependenciesMissing, "srtdoctor -install", -1, "cannot install "+strings.Join(missing, ", ")+" without root and a known package manager")
		blocked.Fix = "run `" + formatInstallCommand(missing...) + "`"
		return blocked
	}
	if m[0] == "apt-get" {
		// One broken source fails the update; the install says if that matters.
		_ = runLogged(ctx, log, "/", append(sudo, "apt-get", "update", "-qq")...)
	}
	return runLogged(ctx, log, "/", slices.Concat(sudo, m, missing)...)
}

func installSrt(ctx context.Context, log io.Writer) error {
	version, err := exec.CommandContext(ctx, "node", "--version").Output()
	if err != nil {
		return NewBlockedError(settings.NodeMissing, "node --version", -1, err.Error())
	}
	if v := strings.TrimSpace(string(version)); CompareVersions(v, "22.12") < 0 {
		fmt.Fprintf(log, "warning: srt asks for Node 22.12 or later, and this is %s; Node 20 is known to work\n", v)
	}
	if _, err := exec.LookPath(InstalledCLI()); err == nil {
		fmt.Fprintf(log, "srt %s is at %s\n", PinnedVersion, InstalledCLI())
		return nil
	}
	if FindTool("npm") == "" {
		return NewBlockedError(settings.NodeMissing, "npm", -1, "npm is not on PATH")
	}
	if err := os.MkdirAll(InstallDir(), 0o755); err != nil {
		return err
	}
	// Install next to the destination and rename, so that no process sees a partial copy.
	staging, err := os.MkdirTemp(InstallDir(), "staging-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	dest := filepath.Join(InstallDir(), PinnedVersion)
	fmt.Fprintf(log, "installing srt %s into %s\n", PinnedVersion, dest)
	err = runLogged(ctx, log, staging, "npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund",
		"--engine-strict=false", "--loglevel=error", Package+"@"+PinnedVersion)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(InstalledCLI()); err == nil {
		return nil // another install finished first
	}
	if err := os.RemoveAll(dest); err != nil {
		return err
	}
	if err := os.Rename(staging, dest); err != nil {
		return err
	}
	fmt.Fprintf(log, "srt %s is at %s\n", PinnedVersion, InstalledCLI())
	return os.Chmod(dest, 0o755)
}
