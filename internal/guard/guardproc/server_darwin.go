package guardproc

import "context"

// startServer has nothing to serve, since only Linux has a guard.
func startServer() (stop func()) { return func() {} }

// Proxies are never needed: Seatbelt judges a file by its path however it is
// reached, and /dev/fd reopens a descriptor only in the mode that it has.
type Proxies struct{}

// CloseDescriptors does nothing.
func (*Proxies) CloseDescriptors() {}

// Flush does nothing.
func (*Proxies) Flush(<-chan struct{}) error { return nil }

// Wait does nothing.
func (*Proxies) Wait(context.Context) {}
