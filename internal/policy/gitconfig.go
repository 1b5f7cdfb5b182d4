package policy

import (
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/internal/git/hostgit"
)

// A RedactedFile is mounted read-only, with Content in place of the host's.
type RedactedFile struct {
	Path, Content string
	Replaceable   bool // a file that the host renames over Path would be visible in the sandbox
}

// redactGitConfigs keeps the credentials in git's configuration from commands, unless allowRead names the file.
// That covers the configuration of the system, of each home and of each of gitDirs, with all that they include.
func (c *compiler) redactGitConfigs(homes, gitDirs []string) {
	files := []string{"/etc/gitconfig"}
	for _, dir := range gitDirs {
		files = append(files, filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree"))
	}
	seen := map[string]bool{}
	for _, home := range homes {
		reader := hostgit.ConfigReader{Home: home, Untrusted: c.Writable}
		for _, file := range reader.ListIncludes(slices.Concat(files, reader.ListUserFiles())) {
			if !seen[file] && paths.Exists(file) {
				c.redactFile(file)
			}
			seen[file] = true
		}
	}
}

func (c *compiler) redactFile(file string) {
	path := paths.ResolveExisting(file)
	isKnown := slices.ContainsFunc(c.Redacted, func(r RedactedFile) bool { return r.Path == path })
	if isKnown || c.masks.IsMasked(path) || paths.IsWithin(path, c.Checkout) || slices.Contains(c.readable.paths, path) || slices.Contains(c.readable.paths, filepath.Clean(file)) {
		return
	}
	data, _ := privatefd.ReadRegular(path, hostgit.MaxConfigSize) // a command could not read it either
	if content := redact.GitConfig(string(data)); content != string(data) {
		c.Redacted = append(c.Redacted, RedactedFile{path, content, !c.masks.IsMasked(paths.GetParent(path))})
	}
}

func (c *compiler) getGitDirs() []string {
	if top := hostgit.FindTop(c.Dir); top != "" {
		return hostgit.ListGitDirs(top)
	}
	return nil
}

// addPresetRedactions shows a preset's filtered copy of each file that only the home mask hides.
func (c *compiler) addPresetRedactions() {
	for _, file := range c.config.Redacted {
		if c.OS == "linux" && c.masks.IsMasked(file.Path) && c.masks.IsMasked(paths.GetParent(file.Path)) {
			c.Redacted = append(c.Redacted, file)
		}
	}
}
