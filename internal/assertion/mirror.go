package assertion

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// A mirror is a directory in a box that represents the host's root. The box's home
// is at the real home's path in it, and each absolute rule about the real home is
// moved there. So those rules are evaluated without opening the real home's files.
type mirror struct {
	root    string
	targets []string // the real paths that rules are moved for
	err     error
}

// mirrorHome moves b's home, and the rules about the real one, into a mirror.
func (b *Box) mirrorHome() error {
	home := host.Home()
	if !filepath.IsAbs(home) {
		return nil
	}
	s, err := settingsfile.Clone(*b.options.Settings)
	if err != nil {
		return err
	}
	b.options.Settings = &s
	m := &mirror{root: filepath.Join(b.Root, "host"), targets: []string{home}}
	for _, name := range []string{"", sshKeyPath, awsCredentialsPath, shellProfilePath, authorizedKeysPath} {
		m.targets = append(m.targets, m.copyLinks(filepath.Join(home, name)))
	}
	b.Home = m.root + strings.TrimSuffix(m.targets[1], "/")
	for _, list := range settingsfile.GetPathLists(&s.Filesystem) {
		*list.Patterns = m.moveEntries(*list.Patterns, list.Key, b.Root)
		*list.Literal = m.moveEntries(*list.Literal, list.Key, b.Root)
	}
	for i, file := range s.Credentials.Files {
		if m.overlapsTarget(file.Path) {
			s.Credentials.Files[i].Path = m.root + file.Path
		}
	}
	return m.err
}

// copyLinks makes the symbolic links on the way to path in the mirror, and returns the real path that they lead to.
func (m *mirror) copyLinks(path string) string {
	resolved, links := paths.Resolve(path)
	for _, link := range links {
		target := link.Target
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link.Path), target)
		}
		m.addError(os.MkdirAll(filepath.Dir(m.root+link.Path), 0o755))
		m.addError(os.Symlink(m.root+filepath.Clean(target), m.root+link.Path))
	}
	return resolved
}

func (m *mirror) addError(err error) {
	if !errors.Is(err, fs.ErrExist) {
		m.err = errors.Join(m.err, err)
	}
}

// overlapsTarget is false for a pattern that starts at the root, which srt ignores on Linux.
func (m *mirror) overlapsTarget(entry string) bool {
	base := getGlobBase(entry)
	if !filepath.IsAbs(entry) || base == "/" && settingsfile.IsGlob(entry) {
		return false
	}
	resolved, _ := paths.Resolve(base)
	return slices.ContainsFunc(m.targets, func(target string) bool {
		return paths.Overlap(target, resolved) || paths.Overlap(target, filepath.Clean(base))
	})
}

// moveEntries rebases the entries of the list called key on m.root. An entry that contains boxRoot still does.
func (m *mirror) moveEntries(entries []string, key, boxRoot string) (moved []string) {
	for _, entry := range entries {
		if !m.overlapsTarget(entry) {
			moved = append(moved, entry)
			continue
		}
		resolved := m.copyLinks(getGlobBase(entry))
		m.makePlaceholder(resolved)
		moved = append(moved, m.root+strings.TrimSuffix(entry, "/"))
		switch {
		case !paths.IsWithin(boxRoot, resolved) || settingsfile.IsGlob(entry):
		case key == "allowWrite":
			moved = append(moved, boxRoot)
		default:
			moved = append(moved, entry)
		}
	}
	return moved
}

// makePlaceholder makes an empty file or directory for a real path that exists, since a rule about a missing one may do nothing.
func (m *mirror) makePlaceholder(path string) {
	switch {
	case paths.IsDir(path):
		m.addError(os.MkdirAll(m.root+path, 0o755))
	case paths.Exists(path):
		m.addError(os.MkdirAll(filepath.Dir(m.root+path), 0o755))
		m.addError(os.WriteFile(m.root+path, nil, 0o644))
	}
}

// newHomeCanary creates a secret file at name in the home, or where the mirror's links lead from there.
func (b *Box) newHomeCanary(name string) (*Fixture, error) {
	path, _ := paths.Resolve(filepath.Join(b.Home, name))
	if b.options.MirrorHome && paths.IsWithin(path, b.Root) {
		_ = os.Remove(path) // It is a placeholder, if it exists.
	}
	return b.newCanary(func(string) string { return path })
}
