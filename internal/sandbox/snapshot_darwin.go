package sandbox

// No sandbox is pooled on macOS, since that requires the guard.
type hostSnapshot struct{}

func (*Sandbox) takeHostSnapshot() *hostSnapshot { return nil }
func (*hostSnapshot) isUnchanged() bool          { return false }
func (*hostSnapshot) closeMountTable()           {}
