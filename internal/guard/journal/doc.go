// Package journal records the original state of each path that a command changes, so
// that the changes can be listed and undone. It serves git's rollback and whole runs.
//
// A journal holds net state, not a history: an entry maps a path to the file that
// it named before and the file that it names now, and a file has its original and
// its latest metadata. The guard calls Record before each change, and Commit after it.
//
//	Change to a file that existed    Backup
//	written                          a copy
//	removed or replaced              a hard link; on another filesystem, a copy
//	moved, or only its metadata      none
//
// A run's journal is also appended to a log, which docs/undo.md describes. No
// operation follows a symbolic link. Recording opens users' files, so it belongs
// in the guard's process. The functions that take a directory use package privatefd.
package journal
