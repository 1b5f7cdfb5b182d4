package protected

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/violation"
)

// A GitChange is new content for a Validated file.
type GitChange struct {
	GitEntry
	Old, New  string
	IsCreated bool // the command created the repository

	WorkDir    string                 // of the process that made the change, or ""
	IsHidden   func(path string) bool // reports whether the sandbox cannot see path
	IsReadOnly func(path string) bool // reports whether the sandbox can see path, and cannot write it
}

// A HiddenFileError is the path of a tracked file that a new index lacks only because the sandbox cannot see it.
type HiddenFileError string

func (path HiddenFileError) Error() string {
	return string(path) + ": " + violation.Descriptions[violation.GitHiddenFile]
}

// ValidateGitChange returns the content to store, or why the change is denied.
func (n *Names) ValidateGitChange(change GitChange) (string, error) {
	switch {
	case change.New == change.Old:
		return change.New, nil
	case change.Format == git.RebaseTodo:
		return git.ConfineTodo(change.Old, change.New)
	case change.Format == git.Index || change.Format == git.SharedIndex:
		return change.New, n.validateIndex(change)
	case len(change.New) > hostgit.MaxConfigSize && change.Format != git.SequencerTodo:
		return "", fmt.Errorf("the file is over the limit of %d bytes", hostgit.MaxConfigSize)
	}
	return change.New, n.validateText(change)
}

func (n *Names) validateText(change GitChange) error {
	switch change.Format {
	case git.Config:
		return n.validateConfig(change)
	case git.SequencerTodo:
		return git.ValidateSequencerTodo(change.New)
	case git.SequencerOptions:
		settings, err := n.parseConfig(change.New)
		return errors.Join(err, git.ValidateSequencerOptions(settings))
	case git.MergeStrategy:
		return git.ValidateStrategy(change.New)
	case git.ApplyOptions:
		return git.ValidateApplyOptions(change.New)
	case git.RererePaths:
		return git.ValidateRererePaths(change.New)
	case git.ReftableList:
		return git.ValidateReftableList(change.New)
	case git.Alternates:
		return n.validateAlternates(change)
	case git.GitFile:
		return n.validateGitFile(change.Dir, change.New)
	case git.GitDirFile:
		return n.validateBacklink(change)
	case git.CommonDirFile:
		if change.IsLinked && change.New == git.CommonDirContent {
			return nil
		}
	}
	return errors.New("only the git directory of a linked worktree may have a commondir, and it must name the repository above")
}

func (n *Names) parseConfig(text string) ([]git.Setting, error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("the file contains a NUL byte")
	}
	return n.newConfigReader().Parse(text)
}

// GetCommonDir returns the directory that holds the objects and the configuration of the entry's repository.
func (e GitEntry) GetCommonDir() string {
	if e.IsLinked {
		return paths.GetParent(paths.GetParent(e.Dir))
	}
	return hostgit.GetCommonDir(e.Dir)
}

func (n *Names) validateConfig(change GitChange) error {
	before, oldErr := n.parseConfig(change.Old)
	after, newErr := n.parseConfig(change.New)
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	config := git.ConfigChange{Old: before, New: after, Created: change.IsCreated}
	if change.IsLinked { // its settings hold for the repository above
		config.Created = n.IsCreatedRepository(change.GetCommonDir())
	}
	if change.IsLinked || Fold(change.Name) != "config" {
		config.Shared, _ = n.newConfigReader().ReadFile(change.GetCommonDir() + "/config") // without it, no remote is known
	} else if git.GetHashSize(before) != git.GetHashSize(after) && len(ListIndexFiles(change.Dir)) > 0 {
		return errors.New("extensions.objectFormat may not change once there is an index, in which git would then find other paths")
	}
	config.IsSubmoduleURL = func(name, url string) bool { return n.isSubmoduleURL(change.Dir, before, name, url) }
	config.IsWorkTree = func(value string) bool {
		top, err := git.ResolvePointer(value, change.Dir)
		return err == nil && !filepath.IsAbs(value) && paths.ResolveExisting(top) == top && isRegularFile(top+"/.git") && hostgit.ListGitDirs(top)[0] == change.Dir
	}
	return config.Validate()
}

// ListIndexFiles returns the index files whose meaning depends on the object format of the repository at gitDir.
// A directory that cannot be listed stands for those that it may hold.
func ListIndexFiles(gitDir string) (files []string) {
	if _, err := os.ReadDir(gitDir + "/worktrees"); errors.Is(err, fs.ErrPermission) {
		files = append(files, gitDir+"/worktrees")
	}
	for _, dir := range append(listSubdirectories(gitDir+"/worktrees"), gitDir) {
		if paths.Exists(dir + "/index") {
			files = append(files, dir+"/index")
		}
	}
	return files
}

// UsesLongHashes reports whether the entry's repository names objects by SHA-256.
func (n *Names) UsesLongHashes(entry GitEntry) bool {
	size, _ := n.newConfigReader().GetHashSize(entry.Dir) // no index passes while the configuration cannot be read
	return size == git.SHA256Size
}

// isSubmoduleURL reports whether the protected .gitmodules of a working tree of gitDir gives a submodule the address url.
func (n *Names) isSubmoduleURL(gitDir string, config []git.Setting, name, url string) bool {
	bases := []string{paths.GetParent(gitDir)}
	for _, s := range config {
		if pattern, _ := s.SplitKey(); pattern == "remote.*.url" {
			bases = append(bases, s.Value)
		}
	}
	return slices.ContainsFunc(slices.Clone(n.workTreeRoots), func(top string) bool {
		if !slices.Contains(hostgit.ListGitDirs(top), gitDir) || n.FindGrant(top) != "" && n.checkName(top+"/.gitmodules", Write) == "" {
			return false
		}
		modules, _ := n.newConfigReader().ReadFile(top + "/.gitmodules") // a file that cannot be read names nothing
		named := git.GetValue(modules, "submodule."+name+".url")
		return named != "" && slices.ContainsFunc(bases, func(base string) bool { return git.ResolveSubmoduleURL(base, named) == url })
	})
}

func (n *Names) validateIndex(change GitChange) error {
	hashSize, err := n.newConfigReader().GetHashSize(change.GetCommonDir())
	if err != nil {
		return err
	}
	index, err := git.ParseIndex([]byte(change.New), hashSize)
	if err != nil {
		return err
	}
	oldIndex, _ := git.ParseIndex([]byte(change.Old), hashSize) // git may be replacing an index that is missing or damaged
	if err := index.ValidatePaths(oldIndex.Entries); err != nil || change.Format == git.SharedIndex {
		return err
	}
	before, _ := hostgit.ListEntries(oldIndex, change.Dir, hashSize)
	after, err := hostgit.ListEntries(index, change.Dir, hashSize)
	if err != nil {
		return err
	}
	if index.Shared != "" { // the shared index may date from another object format
		if err := (git.IndexFile{Entries: after}).ValidatePaths(before); err != nil {
			return err
		}
	}
	// git changes to the top of the working tree, which --work-tree can put anywhere.
	tops := []string{change.WorkDir}
	if IsDotGit(change.Dir) && !paths.IsWithin(change.WorkDir, paths.GetParent(change.Dir)) {
		tops = append(tops, paths.GetParent(change.Dir))
	}
	for _, name := range git.ListDropped(before, after) {
		for _, top := range tops {
			if path := filepath.Join(top, name); top != "" && change.IsHidden(path) && paths.Exists(path) {
				return HiddenFileError(path)
			}
		}
	}
	return nil
}

// validateAlternates lets a new repository borrow from one that no command can replace. git on the host runs itself in there.
func (n *Names) validateAlternates(change GitChange) error {
	existing := strings.Split(change.Old, "\n")
	for line := range strings.SplitSeq(change.New, "\n") {
		if line == "" || slices.Contains(existing, line) {
			continue
		}
		objects, err := git.ResolvePointer(strings.ReplaceAll(line, "/./", "/"), change.Dir)
		lender := paths.GetParent(objects)
		isDirect := err == nil && filepath.IsAbs(line) && paths.ResolveExisting(objects) == objects && objects == lender+"/objects" && n.wasComplete(lender)
		if !change.IsCreated || !isDirect || !change.IsReadOnly(lender) && !n.isPermanent(lender) {
			return fmt.Errorf("%.200q is not the object directory of the project or of a read-only repository, or this repository is not new", line)
		}
	}
	return nil
}
