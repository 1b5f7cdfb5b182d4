package lint

// A Check is named in each of its findings, and by the flag that turns it off.
type Check string

// The checks of settings files. They apply to srtrun's flags and to Claude Code's
// sandbox too, and Syntax, Value and Variable to MCP configs.
const (
	Syntax    Check = "syntax"
	Required  Check = "required"
	Key       Check = "key"
	Duplicate Check = "duplicate"
	Value     Check = "value"
	Variable  Check = "variable"
	Glob      Check = "glob"
	Missing   Check = "missing"
	Loopback  Check = "loopback"
	Platform  Check = "platform"
	Writable  Check = "writable"
	Socket    Check = "socket"
	Weaker    Check = "weaker"
	Shadowed  Check = "shadowed"
)

// The checks of MCP configs.
const (
	Unsandboxed  Check = "unsandboxed"
	Swallowed    Check = "swallowed"
	OneString    Check = "onestring"
	SettingsFile Check = "settingsfile"
	Env          Check = "env"
	Start        Check = "start"
)

// The checks of Go source.
const (
	SrtCLI    Check = "srtcli"
	CmdPath   Check = "cmdpath"
	Environ   Check = "environ"
	Unclosed  Check = "unclosed"
	WeakProof Check = "weakproof"
	Literal   Check = "literal"
)

// A Subject is the kind of file that a check reads.
type Subject string

// The subjects.
const (
	Settings Subject = "Settings files"
	MCP      Subject = "MCP configs"
	Go       Subject = "Go source"
)

// A Description is a check's help text.
type Description struct {
	Check           Check
	Subject         Subject
	Summary, Detail string
}

// Describe returns the help text of a check.
func Describe(check Check) (Description, bool) {
	for _, d := range Catalog {
		if d.Check == check {
			return d, true
		}
	}
	return Description{}, false
}

// Catalog lists every check.
var Catalog = []Description{
	{Syntax, Settings, "text that is not the plain JSON that srt reads", `
The srt CLI rejects a byte order mark, comments and trailing commas, which
srtkit accepts. Put a comment in a "_note" key. -fix removes the mark and the
commas. In an MCP config, only text that cannot be parsed at all is reported.`},
	{Required, Settings, "a required list that is missing or null", `
The srt CLI needs network.allowedDomains and deniedDomains, and
filesystem.denyRead, allowWrite and denyWrite, even when they are empty. It
takes null nowhere. -fix writes the empty lists.`},
	{Key, Settings, "an unknown, misspelt or misplaced key", `
srt drops a key that it does not know, and with it the rule. Keys that start
with _, $, # or / are taken as notes. -fix repairs a misspelt deny list.`},
	{Duplicate, Settings, "a key that is given twice", `
srt keeps the last and drops the others. -fix merges two deny lists.`},
	{Value, Settings, "a value that srt's schema rejects", `
Types and domain patterns are always checked. The installed srt, if there is
one, judges the other values. In an MCP config this reports a server whose
command, args or env has the wrong form.`},
	{Variable, Settings, "a path with a variable, ~user or stray space", `
srt expands only a leading ~, so "$HOME/.ssh" names a directory called $HOME
and protects nothing. -fix repairs such entries in the deny lists. In an MCP
config this reports a variable in a form that only another client replaces.`},
	{Glob, Settings, "a pattern that Linux skips", `
On Linux, srt skips any pattern in allowWrite and denyWrite, apart from a
trailing /**, and a read pattern that has no directory to start from. Name
each path. srtkit does enforce denyWrite patterns.`},
	{Missing, Settings, "a path that does not exist", `
On Linux, an allowWrite path that is missing or leads through a link grants
nothing, and a denyRead path that appears after the start stays readable.
Entries that look like a precaution, such as ~/.aws or .env, are not reported.`},
	{Loopback, Settings, "a local address that allowedDomains does not open", `
srt's NO_PROXY sends clients past the proxy for localhost, loopback and private
addresses, so allowing one does not make it reachable. srtkit reaches private
addresses, and relays loopback entries that have a port.`},
	{Platform, Settings, "a key or path that is for another system", `
allowUnixSockets, allowLocalBinding, allowPty and /Users mean nothing on Linux.
A path is not reported if its counterpart, such as /home, is listed too. Use
-os to judge a file for the other system.`},
	{Writable, Settings, "a write grant that undoes the sandbox", `
A command that can write the home directory, a shell's start-up file, a
directory on PATH, srt itself or its own settings can have code run outside
the sandbox later. Grant less, or add the path to denyWrite.`},
	{Socket, Settings, "a socket or device that hands over the host", `
Whoever reaches the socket of Docker, Podman or containerd can start a
container that mounts the whole host. D-Bus, systemd, X11, tmux and key agents
are reported too, and so are disks, memory and input devices in -allow-device.`},
	{Weaker, Settings, "a switch that weakens the sandbox", `
These are enableWeakerNestedSandbox, enableWeakerNetworkIsolation,
allowNestedUserNamespaces, allowAppleEvents, allowAllUnixSockets,
allowGitConfig, allowPlaintextInject, filesystem.disabled, a default of
"allow", "*" in allowMachLookup, and an allowRead of a credential store.`},
	{Shadowed, Settings, "an allowed domain that deniedDomains overrules", `
A denial always wins, so "*" in deniedDomains blocks the allowed domains too.
It is never needed: what is not allowed is denied.`},

	{Unsandboxed, MCP, "a local server that runs outside any sandbox", `
srtdoctor -wrap FILE puts it under srtrun. Remote servers, those that their
client has switched off, those in an unprivileged container, and those with
sandboxEnabled in a config of VS Code's are not reported. A headersHelper is.`},
	{Swallowed, MCP, "a server's flag that srt takes for itself", `
Without "--", srt takes -c, -d, -s, -h, -V and their long forms from anywhere
in the line. -fix adds the "--", unless that could change the policy in use.`},
	{OneString, MCP, "a command line given as one string", `
No shell splits it, so the whole string is looked up as a program's name. -fix
splits one that needs no shell.`},
	{SettingsFile, MCP, "a server's settings file is missing or has findings", `
The file is judged for the program that the entry runs, srt or srtrun, and for
the directory that the server starts in.`},
	{Env, MCP, "an env key that srtrun would not forward", `
srtrun passes on a short base list, and what -allow-env, SRTKIT_ALLOW_ENV or
its config names. -fix adds -allow-env for the others.`},
	{Start, MCP, "a sandboxed server that cannot start", `
srtrun's own code judges the flags, the presets, the trust in .srtkit.json, and
whether the policy hides the directory or the program. A server that npx, uvx
or go run fetches also needs a writable cache and its registry.`},

	{SrtCLI, Go, "running the srt CLI through os/exec", `
The CLI exits 0 on SIGTERM, leaves the command running when it is killed, and
runs code from NODE_OPTIONS outside the sandbox. Use srtexec.Command.`},
	{CmdPath, Go, "assigning Path on a sandboxed command", `
Path names the launcher that enters the sandbox. Pass the program to Command.`},
	{Environ, Go, "giving a sandboxed command all of os.Environ()", `
A command's Env starts as a short list, so that tokens stay out. Append to it,
or name more variables in Config.AllowEnv.`},
	{Unclosed, Go, "a Sandbox or Instance that is never closed", `
Until Close, it holds processes and files. One that is returned, stored or
passed on is not reported.`},
	{WeakProof, Go, "a test that takes any error as proof of containment", `
A typo, a missing program and a blocked host are errors too. Use srttest's
AssertDenied, or examine the error, the output or the effect.`},
	{Literal, Go, "a literal setting that the settings checks flag", `
Constants in a srtexec.Settings are judged as srtkit takes them, without a
look at this machine's files.`},
}
