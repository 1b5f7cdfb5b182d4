package sandbox

// On macOS a sandbox has no network namespace, so only clients that use the proxy reach it.
type directNetwork struct{}

func (*Sandbox) relaysDirectConnections() bool { return false }
func (*Sandbox) prepareNetwork()               {}
