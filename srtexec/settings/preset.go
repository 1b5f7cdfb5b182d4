package settings

// A Preset grants what one kind of job needs in a project, and nothing else.
// None grants any network.
//
// What a preset keeps between runs belongs to one project under one policy. No
// unsandboxed build, and no sandbox with other rights, ever reads it.
type Preset string

// The presets. docs/presets.md says what each one grants.
const (
	// PresetProject is for working on the repository that holds Dir. It grants its top
	// directory, its git directory, and the presets of the toolchains that it uses.
	PresetProject Preset = "project"
	// PresetGo gives the go command a build cache, and the modules that the host has downloaded.
	PresetGo Preset = "go"
	// PresetNode gives npm, pnpm and yarn their caches, and the user's registry.
	PresetNode Preset = "node"
	// PresetPython gives Python and pip caches, and lets them fill .venv unless the host has made one.
	PresetPython Preset = "python"
	// PresetRust gives cargo a home, and the crates that the host has downloaded.
	PresetRust Preset = "rust"
	// PresetJava gives the JVM a temporary directory, and Maven and Gradle a home.
	PresetJava Preset = "java"
	// PresetGit lets git stage and commit. Hooks and configuration stay read-only, but any ref can be moved.
	PresetGit Preset = "git"
	// PresetWorkDir makes the project's directory writable, but not its .git.
	PresetWorkDir Preset = "workdir"
	// PresetPrivateHome points HOME at a writable directory of the project's own.
	// It does not change what ~ means in Settings.
	PresetPrivateHome Preset = "private-home"
	// PresetPrivateTmp gives each sandbox an empty, writable /tmp of its own, for
	// programs that ignore TMPDIR. It needs Linux.
	PresetPrivateTmp Preset = "private-tmp"
)
