package settingslint

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

func (c *checker) checkPlatformKeys() {
	n := c.Network
	const removed = "remove it, or use -os to judge the file for the other system"
	ports := "remove it: a sandbox can always use its own loopback" + c.getSrtrunAdvice(`, and srtrun relays a host port given as "127.0.0.1:PORT" in allowedDomains`)
	for _, key := range []struct {
		pointer string
		set     bool
		os      string
		advice  string
	}{
		{"/network/allowUnixSockets", len(n.AllowUnixSockets) > 0 && c.Runner != Srtkit, "darwin", "remove it, since srt blocks all Unix sockets there or none" + c.getSrtrunAdvice("; or run under srtrun, which enforces it")},
		{"/network/allowLocalBinding", n.AllowLocalBinding, "darwin", ports},
		{"/network/allowLocalPorts", len(n.AllowLocalPorts) > 0, "darwin", ports},
		{"/network/allowMachLookup", len(n.AllowMachLookup) > 0, "darwin", removed},
		{"/allowPty", c.AllowPty, "darwin", removed},
		{"/bwrapPath", c.BwrapPath != "", "linux", removed},
		{"/socatPath", c.SocatPath != "", "linux", removed},
	} {
		if key.set && key.os != c.OS {
			c.reportIssue(lint.Platform, key.pointer, "%s does nothing on %s; %s", jsonfile.FormatPointer(key.pointer), systemNames[c.OS], key.advice)
		}
	}
}

// checkWeakeningSwitches reports the keys that weaken the sandbox on any OS, since a settings file may be
// shared between systems.
func (c *checker) checkWeakeningSwitches() {
	const grant = "list what may be written in filesystem.allowWrite"
	for _, key := range []struct {
		pointer        string
		set            bool
		effect, advice string
	}{
		{"/enableWeakerNestedSandbox", c.EnableWeakerNestedSandbox, "shows the host's /proc to the command on Linux", "start the container with --security-opt systempaths=unconfined"},
		{"/enableWeakerNetworkIsolation", c.EnableWeakerNetworkIsolation, "opens trustd on macOS, a way to send data past the proxy", ""},
		{"/allowNestedUserNamespaces", c.AllowNestedUserNamespaces, "lets the command make namespaces of its own on Linux", ""},
		{"/allowAppleEvents", c.AllowAppleEvents, "lets the command start programs outside the sandbox on macOS", ""},
		{"/network/allowAllUnixSockets", c.Network.AllowAllUnixSockets, "opens every socket, Docker's and ssh-agent's among them", "reach the service over TCP"},
		{"/network/allowMachLookup", slices.Contains(c.Network.AllowMachLookup, "*"), `has "*", which opens every system service on macOS`, "list the services by name"},
		{"/filesystem/allowGitConfig", c.Filesystem.AllowGitConfig, "lets the command edit .git/config, which names programs that the host's git runs", "pass options with git -c"},
		{"/filesystem/disabled", c.Filesystem.Disabled, "turns off every filesystem rule", grant},
		{"/filesystem/default", c.Filesystem.Default == "allow", `is "allow", which makes everything writable`, grant},
		{"/default", c.Default == "allow", `is "allow", which restricts only the network`, grant},
		{"/credentials/allowPlaintextInject", c.Credentials.AllowPlaintextInject, "sends real credentials without TLS", "set network.tlsTerminate"},
	} {
		if key.set {
			c.reportIssue(lint.Weaker, key.pointer, "%s %s; %s", jsonfile.FormatPointer(key.pointer), key.effect, strings.TrimSuffix("remove it, and "+key.advice, ", and "))
		}
	}
}

var (
	socketNames = []string{"docker*.sock", "podman*.sock", "containerd.sock", "crio.sock", "cri-dockerd.sock", "buildkitd.sock"}
	socketDirs  = []string{
		"/var/run", "/private/var/run", "/run/podman", "/run/containerd", "/var/run/podman", "/var/run/containerd",
		"~/.docker/run", "~/.docker/desktop", "~/.colima/default", "~/.orbstack/run", "~/.rd",
	}
)

var (
	hostServiceSocket = lazy.Regexp(`(^|/)(bus|system_bus_socket|dbus|systemd(/private)?|\.X11-unix(/X\d+)?|tmux-\d+(/[^/]+)?|ssh-[^/]+(/agent\.\d+)?|` +
		`ssh-?agent[^/]*|S\.gpg-agent[^/]*|keyring(/ssh)?|libvirt[^/]*|lxd/unix\.socket|incus/unix\.socket|snapd\.socket|run/user/\d+)/?$`)
	hostDevice = lazy.Regexp(`^/dev/(k?mem|port|console|tty\d+|pts/|vcs|input/|uinput|uhid|hidraw|snapshot|cpu/|sg\d|nvme|mapper/|disk/|loop|[shv]d[a-z]|xvd|mmcblk|dm-|md\d)`)
)

// IsDangerousDevice reports whether the device at path exposes the host's memory, disks, keyboard or terminals.
func IsDangerousDevice(path string) bool { return hostDevice().MatchString(filepath.Clean(path)) }

func (c *checker) checkSockets() {
	for _, e := range makeEntries("/network/allowUnixSockets", c.Network.AllowUnixSockets) {
		e.literal = true
		named := slices.ContainsFunc(socketNames, func(pattern string) bool {
			matched, _ := path.Match(pattern, path.Base(e.text))
			return matched
		})
		holds := !isRelative(e.text) && slices.ContainsFunc(socketDirs, func(dir string) bool {
			return paths.IsWithin(paths.Expand(dir, "", c.Home), c.getPath(e))
		})
		if named || holds {
			c.reportEntry(lint.Socket, e, "opens a container engine's socket, which hands over the whole host; remove it, and run containers outside the sandbox")
		} else if hostServiceSocket().MatchString(e.text) {
			c.reportEntry(lint.Socket, e, "opens a service that runs programs, uses keys or sends input on the host; remove it")
		}
	}
}

// startupFiles are run or obeyed by programs outside the sandbox.
var startupFiles = []string{
	"~/.bashrc", "~/.bash_profile", "~/.profile", "~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.config/fish/config.fish",
	"~/.gitconfig", "~/.ssh/authorized_keys", "~/.ssh/config", "~/.config/systemd/user", "~/.config/autostart", "~/Library/LaunchAgents",
	"/etc/profile",
}

// commonPath replaces PATH when the settings are checked for another host.
var commonPath = []string{"/usr/local/bin", "/usr/bin", "/bin", "/opt/homebrew/bin", "~/.local/bin", "~/bin", "~/go/bin", "~/.cargo/bin"}

// A target is something that the host runs or trusts.
type target struct {
	path, what string
	whole      bool // a grant inside it is as bad as one around it
}

func (c *checker) listTargets() (targets []target) {
	add := func(what string, whole bool, locations ...string) {
		for _, location := range locations {
			if location != "" {
				targets = append(targets, target{c.resolvePath(paths.Expand(location, "/", c.Home)), what, whole})
			}
		}
	}
	add("the home directory, with its shell start-up files,", false, c.Home)
	if c.Runner == CLI { // srtkit protects these itself
		add("this settings file", false, c.File)
		add("srt's default settings file", false, "~/.srt-settings.json")
		add("srt's own install", true, c.SrtInstall...)
	}
	if c.OnThisHost {
		add("a directory on PATH", false, c.SearchPath...)
	} else {
		add("a directory on PATH", false, commonPath...)
	}
	add("a start-up file", false, startupFiles...)
	return targets
}

// checkWritable reports each grant through which a command could run code on the host.
func (c *checker) checkWritable() {
	denied, targets := c.getResolvedPaths("denyWrite"), c.listTargets()
	for _, e := range c.getRules("allowWrite") {
		root := c.getPath(e)
		if root == "" || isRelative(e.text) && !c.DirIsCertain && paths.IsWithin(c.Dir, root) {
			continue
		}
		root = c.resolvePath(root)
		var found []string
		for _, t := range targets {
			reached := paths.IsWithin(t.path, root) || t.whole && paths.IsWithin(root, t.path)
			if !reached || paths.IsWithinAny(t.path, denied) || paths.IsWithinAny(root, denied) || c.isDeniedByPattern(t.path) || slices.Contains(found, t.what) {
				continue
			}
			found = append(found, t.what)
			if t.path == c.resolvePath(c.Home) {
				c.reportEntry(lint.Writable, e, "makes %s writable, so a command can plant code that later runs unsandboxed; list only the directories that it needs", t.what)
				break
			}
			c.reportEntry(lint.Writable, e, "makes %s writable, so a command can change what later runs unsandboxed; grant less, or add %q to denyWrite", t.what, c.formatPathLike(t.path, e))
		}
	}
}

// isDeniedByPattern reports whether a denyWrite glob that is enforced covers a path.
func (c *checker) isDeniedByPattern(file string) bool {
	const longestPath = 4096
	if c.OS == "linux" && c.Runner != Srtkit {
		return false
	}
	return slices.ContainsFunc(c.Filesystem.DenyWrite, func(pattern string) bool {
		if len(pattern) > longestPath || !utf8.ValidString(pattern) {
			return false
		}
		glob := scan.CompileGlob(strings.TrimPrefix(paths.Expand(pattern, c.Dir, c.Home), "/"))
		return glob.Match(filepath.Split(strings.TrimPrefix(file, "/")))
	})
}

// formatPathLike writes a path the way that the grant above it is written.
func (c *checker) formatPathLike(file string, grant entry) string {
	if rel, err := filepath.Rel(c.Dir, file); err == nil && isRelative(grant.text) {
		return rel
	}
	if rest, ok := strings.CutPrefix(file, c.resolvePath(c.Home)+"/"); ok {
		return "~/" + rest
	}
	return file
}
