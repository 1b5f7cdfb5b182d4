package protected

import (
	"github.com/srtkit/srtkit/internal/git"
)

// This file tracks the git directories that the sandbox has created.

// TrackNewDirectory records a directory that the command has created, if it is to be a git directory.
func (n *Names) TrackNewDirectory(dir string) {
	if entry, _ := n.findEntry(dir, false); IsDotGit(dir) || entry.Class == git.Nested {
		n.AddCreatedRepository(dir)
	}
}

// AddCreatedRepository records that the command has created a git directory or a .git file. It
// may then give the repository remotes, and remove it again.
func (n *Names) AddCreatedRepository(path string) {
	if id, exists := getFileID(path); exists {
		n.createdIDs[id] = true
	}
	clear(n.notGitDirs)
}

// IsCreatedRepository reports whether this sandbox has created the git directory or .git file at path.
func (n *Names) IsCreatedRepository(path string) bool {
	id, exists := getFileID(path)
	return exists && n.createdIDs[id]
}

// A DirectoryStatus is what Names forgets about a directory when it is removed.
type DirectoryStatus struct{ isGitDir, isCreatedRepository, isCreated bool }

// GetStatus returns what a rollback must give back to dir, if it creates it again.
func (n *Names) GetStatus(dir string) DirectoryStatus {
	return DirectoryStatus{n.wasComplete(dir), n.IsCreatedRepository(dir), n.isCreated(dir)}
}

// RestoreStatus is for a directory that a rollback has just created again, and that is still empty.
func (n *Names) RestoreStatus(dir string, status DirectoryStatus) {
	id, exists := getFileID(dir)
	if exists && status.isGitDir {
		n.gitDirs[id] = dir
	}
	if status.isCreatedRepository {
		n.AddCreatedRepository(dir)
	}
	if status.isCreated {
		n.AddCreatedDirectory(dir)
	}
}
