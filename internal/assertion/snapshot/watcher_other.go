//go:build !linux

package snapshot

// A watcher watches nothing on this system, so each capture reads the whole tree.
type watcher struct{}

func newWatcher(string) *watcher                         { return nil }
func (*watcher) addWatches([]string) bool                { return false }
func (*watcher) takeStalePaths() (map[string]bool, bool) { return nil, false }
func (*watcher) close()                                  {}
