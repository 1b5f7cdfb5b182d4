// Package access observes from the host, with inotify, the accesses to a few files
// while a sandbox runs. That includes reads, and changes that are undone.
package access

// A Target is a file, or a directory with its own entries.
type Target struct {
	Path          string
	IncludesReads bool // whether to watch for more than changes
}

// Accesses holds the paths that had each kind of access.
type Accesses struct {
	Read    string   // the first file that was opened for reading, or directory that was listed
	Opened  string   // the first file that was opened in any way
	Changed []string // each path that was changed, once
}
