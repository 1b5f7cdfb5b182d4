package protected

import (
	"os"
	"path/filepath"
)

// HasProtectedHardLink reports whether a file is also a protected one, under another name.
func (n *Names) HasProtectedHardLink(path string) bool {
	n.refreshRules()
	if n.protectedIDs == nil {
		var files []string
		for _, rules := range n.rules {
			for _, r := range rules {
				files = append(files, r.path)
			}
		}
		for _, anchor := range n.searchRoots {
			for _, name := range append([]string{".git/config", ".git/hooks"}, allNames...) {
				if file := filepath.Join(anchor, name); !n.isExplicitlyGranted(file) && (name != ".git/config" || !n.AllowGitConfig) {
					files = append(files, file)
				}
			}
		}
		n.protectedIDs = getFileIDs(files)
	}
	id, _ := getFileID(path)
	return n.protectedIDs[id]
}

// getFileIDs covers files, and the entries of those that are directories.
func getFileIDs(files []string) map[fileID]bool {
	ids := map[fileID]bool{}
	for _, file := range files {
		entries, _ := os.ReadDir(file)
		for _, entry := range entries {
			id, exists := getFileID(filepath.Join(file, entry.Name()))
			ids[id] = exists
		}
		id, exists := getFileID(file)
		ids[id] = exists
	}
	return ids
}
