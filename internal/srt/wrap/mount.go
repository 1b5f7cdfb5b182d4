package wrap

// An Op is a way to mount, spelled as bubblewrap's option for it.
type Op string

// The ways to mount.
const (
	Bind            Op = "--bind"
	ReadOnly        Op = "--ro-bind"
	Tmpfs           Op = "--tmpfs"
	Dev             Op = "--dev"
	DevBind         Op = "--dev-bind"
	Proc            Op = "--proc"
	RemountReadOnly Op = "--remount-ro"
)

// A Mount is one step in building a sandbox's files. Later ones cover earlier ones.
type Mount struct {
	Op           Op
	Source, Dest string
	Substitute   Substitute
	Content      string // of a Mask
}

// SSHConfig is always masked by srt, because ssh rejects files whose owner is unmapped, as root is in a user
// namespace. It holds no secret.
const SSHConfig = "/etc/ssh/ssh_config.d"

// A Substitute is the kind of file that a mount shows instead of the host's.
type Substitute int

// The kinds of Substitute.
const (
	NoSubstitute Substitute = iota
	Unreadable              // a file that cannot be opened, over one that is hidden or missing
	EmptyDir                // in the place of a directory that is missing
	Mask                    // a copy of a file, without its secrets
)

// Args returns the mount as bubblewrap's arguments.
func (m Mount) Args() []string {
	if m.Source == "" {
		return []string{string(m.Op), m.Dest}
	}
	return []string{string(m.Op), m.Source, m.Dest}
}

// Hides reports whether the mount leaves nothing of the host's file to be seen.
func (m Mount) Hides() bool { return m.Op == Tmpfs || m.Substitute == Unreadable }
