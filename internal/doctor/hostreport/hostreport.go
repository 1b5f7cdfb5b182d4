// Package hostreport describes what this machine has for running sandboxes,
// and then runs one.
package hostreport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Report is the state of the host.
type Report struct {
	Items          []Item `json:"items"`
	Classification string `json:"classification"` // Ready, environment_blocked or error

	// These say why no sandbox ran.
	Reason   settings.Reason `json:"reason,omitzero"`
	Command  string          `json:"command,omitzero"`
	ExitCode *int            `json:"exit_code,omitzero"`
	Detail   string          `json:"detail,omitzero"`
	Fix      string          `json:"fix,omitzero"`
}

// Ready is the classification of a host that ran a sandbox.
const Ready = "ready"

// An Item is one line of a Report.
type Item struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

// InspectHost examines the host. The sandbox that it runs has no settings, so no
// program that a settings file names is started.
func InspectHost(ctx context.Context, settingsFile string) Report {
	names := []string{"node", "bwrap", "socat", "rg"}
	if runtime.GOOS != "linux" {
		names = []string{"node", "sandbox-exec"}
	}
	tools := make([]Item, len(names))
	var wg sync.WaitGroup
	for i, name := range names[1:] {
		wg.Go(func() { tools[i+1] = describeTool(ctx, name) })
	}
	info, err := command.CheckHost(ctx, policy.Config{})
	tools[0] = Item{"node", info.Node + ", version " + strings.TrimPrefix(info.NodeVersion, "v")}
	if info.Node == "" {
		tools[0] = describeTool(ctx, "node")
	}
	wg.Wait()

	r := Report{Classification: Ready}
	outcome := "a sandbox started and ran"
	if blocked := (*settings.BlockedError)(nil); errors.As(err, &blocked) {
		r = Report{nil, settings.ErrEnvironmentBlocked.Error(), blocked.Reason, blocked.Command, &blocked.ExitCode, blocked.Detail, blocked.Fix}
		outcome = "cannot run here"
	} else if err != nil {
		r, outcome = Report{Classification: "error", Detail: err.Error()}, "failed"
	}
	r.Items = append([]Item{{"srt", describeSrt(info, r.Reason)}}, tools...)
	if runtime.GOOS == "linux" {
		r.Items = append(r.Items, Item{"user namespaces", describeUserNamespaces("/proc/sys", r)}, Item{"seccomp", describeSeccomp(info, r)}, Item{"protection", describeProtection()})
	}
	r.Items = append(r.Items, Item{"settings", summarizeSettings(settingsFile)}, Item{"sandbox", outcome})
	return r
}

// Print writes the report as text, with a machine-readable last line.
func (r Report) Print(w io.Writer) {
	items := r.Items
	for _, item := range []Item{{"failing command", r.Command}, {"it said", r.Detail}, {"fix", r.Fix}} {
		if item.State != "" {
			items = append(items[:len(items):len(items)], item)
		}
	}
	const width = 17
	for _, item := range items {
		fmt.Fprintf(w, "%-*s%s\n", width, item.Name, strings.ReplaceAll(printable.EscapeText(item.State), "\n", "\n"+strings.Repeat(" ", width)))
	}
	fmt.Fprint(w, "classification=", r.Classification)
	if r.ExitCode != nil {
		fmt.Fprintf(w, " reason=%s command=%q exit_code=%d", r.Reason, r.Command, *r.ExitCode)
	}
	fmt.Fprintln(w)
}

func describeSrt(info worker.Info, reason settings.Reason) string {
	if info.Version != "" {
		state := fmt.Sprintf("%s, version %s, Anthropic's %s", info.CLI, info.Version, host.Package)
		if host.CompareVersions(info.Version, host.PinnedVersion) > 0 {
			state += " (srtkit is tested up to " + host.PinnedVersion + ")"
		}
		return state
	}
	found, err := host.FindCLI("")
	if err != nil {
		return "not found"
	}
	return found[0] + ", " + cmp.Or(map[settings.Reason]string{
		settings.SrtNotAnthropic: "not Anthropic's " + host.Package,
		settings.SrtTooOld:       "older than " + host.OldestVersion,
	}[reason], "not started")
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

func describeTool(ctx context.Context, name string) Item {
	path := host.FindTool(name)
	if path == "" {
		return Item{name, "not found"}
	}
	if name == "sandbox-exec" { // it has no version
		return Item{name, path}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, cmp.Or(map[string]string{"socat": "-V"}[name], "--version"))
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if version := versionNumber.Find(out); err == nil && version != nil {
		return Item{name, fmt.Sprintf("%s, version %s%s", path, version, describeKnownFaults(name, string(version)))}
	}
	return Item{name, path + ", version unknown"}
}

// describeKnownFaults returns a warning about that version of the tool called name, or "".
func describeKnownFaults(name, version string) string {
	if name == "bwrap" && host.CompareVersions(version, "0.12.0") < 0 {
		return " (before 0.12.0 it can follow a symlink out of the sandbox during setup, GHSA-pxhw-h44j-8pfx; upgrade unless your distribution has patched that)"
	}
	return ""
}

// describeUserNamespaces returns whether user namespaces worked for r, and the relevant sysctl values.
func describeUserNamespaces(sysctls string, r Report) string {
	state := "not tried"
	switch r.Reason {
	case settings.UsernsDisabled, settings.AppArmorUserns, settings.AppArmorBwrap, settings.SetfcapMissing:
		state = "refused"
	default:
		if r.Classification == Ready {
			state = "working"
		}
	}
	for _, name := range []string{"user.max_user_namespaces", "kernel.unprivileged_userns_clone", "kernel.apparmor_restrict_unprivileged_userns"} {
		if value, err := os.ReadFile(filepath.Join(sysctls, strings.ReplaceAll(name, ".", "/"))); err == nil {
			state += fmt.Sprintf(", %s=%s", name, bytes.TrimSpace(value))
		}
	}
	return state
}

func describeSeccomp(info worker.Info, r Report) string {
	state := "not tried"
	switch {
	case r.Reason == settings.SeccompUnavailable:
		return "srt has no helper for " + runtime.GOARCH
	case r.Classification == Ready: // srtkit starts no sandbox without the filter
		state = "working"
	}
	helper := filepath.Join(info.Dir, "vendor/seccomp", strings.Replace(runtime.GOARCH, "amd64", "x64", 1), "apply-seccomp")
	if _, err := os.Stat(helper); err == nil && info.Dir != "" {
		state += ", " + helper
	}
	return state
}

// describeProtection returns which mode protects paths on this host.
func describeProtection() string {
	if err := sandbox.CheckGuardSupport(); err != nil {
		return "by mounts and placeholders, since " + err.Error()
	}
	return "by name, through the guard"
}

func summarizeSettings(file string) string {
	if file == "" {
		return "none (" + host.DefaultSettingsFile() + " does not exist): no network, no writes"
	}
	doc, err := settingsfile.ReadDocument(file)
	if err != nil {
		return file + ", which cannot be read"
	}
	lines := []string{file}
	add := func(key string, entries []string, always bool) {
		if len(entries) > 0 || always {
			lines = append(lines, key+": "+printable.EscapeLine(cmp.Or(strings.Join(entries, ", "), "none")))
		}
	}
	add("allowedDomains", doc.Settings.Network.AllowedDomains, true)
	add("deniedDomains", doc.Settings.Network.DeniedDomains, false)
	for _, list := range settingsfile.GetPathLists(&doc.Settings.Filesystem) {
		add(list.Key, append(*list.Patterns, *list.Literal...), list.Key == "allowWrite")
	}
	return strings.Join(lines, "\n")
}
