//go:build !linux

package access

// IsSupported says whether a Watch sees anything on this system.
const IsSupported = false

// A Watch sees nothing here.
type Watch struct{}

// Start begins a watch.
func Start([]Target) (*Watch, error) { return &Watch{}, nil }

// Stop ends the watch.
func (*Watch) Stop() Accesses { return Accesses{} }

// ClosePool does nothing on this system.
func ClosePool() {}
