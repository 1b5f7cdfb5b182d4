package host

import (
	"os"
	"os/exec"
	"path/filepath"
)

// getLinkDir returns the directory of the symlinks that LinkTools makes.
func getLinkDir() string { return filepath.Join(InstallDir(), "bin") }

// GetToolPath returns the directories in which srtkit looks for its own tools: SearchPath, and then the links of LinkTools.
func GetToolPath() []string {
	if dir := getLinkDir(); filepath.IsAbs(dir) {
		return append(SearchPath(), dir)
	}
	return SearchPath()
}

// LinkTools records where node and srt are on PATH, for a later srtrun whose PATH lacks them, as under a desktop client.
func LinkTools() error {
	for _, name := range []string{"node", "srt"} {
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil || !filepath.IsAbs(path) {
			continue
		}
		link := filepath.Join(getLinkDir(), name)
		if err := os.MkdirAll(getLinkDir(), 0o700); err != nil {
			return err
		}
		_ = os.Remove(link) // Symlink reports a link that remains
		if err := os.Symlink(path, link); err != nil {
			return err
		}
	}
	return nil
}
