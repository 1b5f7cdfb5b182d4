package settings

// A Change is the net effect of a command on one path.
type Change struct {
	Path string // absolute
	Kind ChangeKind
}

// A ChangeKind says how a path differs from its state before the command.
type ChangeKind string

// The kinds of [Change]. A rename is a removal and a creation.
const (
	Created  ChangeKind = "created"
	Modified ChangeKind = "modified" // its content, type, mode, owner or extended attributes differ
	Removed  ChangeKind = "removed"
)
