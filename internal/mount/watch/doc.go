// Package watch detects when the host removes, replaces or creates a path that a sandbox's mounts protect. A
// mount stays on the old inode, so the rule would otherwise silently stop applying.
package watch
