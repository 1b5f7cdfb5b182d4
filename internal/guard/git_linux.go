package guard

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Validated file is only ever one that the guard has written. A command may still
// have its own version open, or another name for it, so the guard stores a copy of what passed.

// gitState is what a guard tracks of git in its sandbox.
type gitState struct {
	locks     map[string]int // an O_PATH descriptor of each Lock that the sandbox has created
	drafts    []*draft
	movedTodo map[string]string // the content of a todo list that an editor has renamed to a backup

	processes map[int]*gitProcess
	pollDelay int // in milliseconds
}

func newGitState() gitState {
	return gitState{locks: map[string]int{}, movedTodo: map[string]string{}, processes: map[int]*gitProcess{}}
}

// pollGit detects the events that no trapped call reports: closed files and exited processes. It runs before each call.
func (g *Guard) pollGit() {
	g.pollDrafts()
	g.pollProcesses()
}

// getGitPollTimeout returns how many milliseconds pollGit may wait, or -1. It backs off while nothing happens.
func (g *Guard) getGitPollTimeout() int {
	const maxDelay = 50
	if len(g.git.drafts)+len(g.git.processes) == 0 {
		return -1
	}
	g.git.pollDelay = min(g.git.pollDelay+1+g.git.pollDelay/4, maxDelay)
	return g.git.pollDelay
}

func (g *Guard) closeGit() {
	g.pollGit()
	for _, d := range g.git.drafts {
		d.close()
	}
	for _, process := range g.git.processes {
		g.removeProcess(process)
	}
	for _, fd := range g.git.locks {
		_ = unix.Close(fd)
	}
}

// getGitEntry returns the result of Names.FindGitEntry for p, which it looks up once.
func (g *Guard) getGitEntry(p *resolvedPath) (entry protected.GitEntry, inGitDir bool) {
	if !p.isGitChecked {
		p.gitEntry, p.inGitDir = g.Names.FindGitEntry(p.path)
		p.isGitChecked = true
	}
	return p.gitEntry, p.inGitDir
}

// checkProtected returns the reason why Names denies op on p, or "".
func (g *Guard) checkProtected(p *resolvedPath, op protected.Op) violation.Reason {
	entry, inGitDir := g.getGitEntry(p)
	return g.Names.CheckEntryWrite(p.path, op, entry, inGitDir)
}

// findValidated returns the entry at p, if the command may give it content that passes validation.
func (c *call) findValidated(p *resolvedPath) (protected.GitEntry, bool) {
	if p.grant == "" || p.hasType(unix.S_IFDIR) {
		return protected.GitEntry{}, false
	}
	entry, found := c.getGitEntry(p)
	return entry, found && entry.Class == git.Validated
}

// A fileContent is a file as it was read once.
type fileContent struct {
	text string
	stat unix.Stat_t
}

func readContent(dir int, name string) (content fileContent, err error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return content, err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	return readOpenFile(file)
}

func readOpenFile(file *os.File) (content fileContent, err error) {
	err = unix.Fstat(int(file.Fd()), &content.stat)
	switch {
	case err != nil:
		return content, err
	case content.stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return content, unix.EINVAL
	case content.stat.Size > hostgit.MaxIndexSize:
		return content, unix.EFBIG
	}
	var text strings.Builder
	text.Grow(int(content.stat.Size))
	_, err = io.Copy(&text, io.NewSectionReader(file, 0, content.stat.Size))
	content.text = text.String()
	return content, err
}

// storeContent replaces name in dir in one step. It keeps the time, by which git decides which entries of an index to trust.
func storeContent(dir int, name string, content fileContent) error {
	temporary := ".srtkit-" + rand.Text()
	fd, err := unix.Openat(dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), temporary)
	_, err = file.WriteString(content.text)
	times := []unix.Timespec{content.stat.Atim, content.stat.Mtim}
	err = cmp.Or(err, unix.Fchmod(fd, content.stat.Mode&0o666|unix.S_IRUSR), unix.UtimesNanoAt(dir, temporary, times, unix.AT_SYMLINK_NOFOLLOW), file.Close())
	if err == nil {
		err = unix.Renameat(dir, temporary, dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temporary, 0) // err has the cause
	}
	return err
}

func (g *Guard) isHidden(file string) bool {
	_, isHiddenByName := g.hidden.matchPath(file, true)
	kind := g.View.GetKind(file)
	return isHiddenByName || kind == visibility.Hidden || kind == visibility.Replaced
}

func (g *Guard) newGitChange(entry protected.GitEntry, old, text string) protected.GitChange {
	return protected.GitChange{
		GitEntry: entry, Old: old, New: text, IsCreated: g.Names.IsCreatedRepository(entry.Dir), IsHidden: g.isHidden,
		IsReadOnly: func(file string) bool { return g.View.GetKind(file) == visibility.ReadOnly && g.findGrant(file) == "" },
	}
}

// validateChange returns the content to store at entry in place of old.
func (g *Guard) validateChange(entry protected.GitEntry, old, text, workDir string) (string, error) {
	if entry.Format == git.RebaseTodo && old == "" {
		old = g.git.movedTodo[entry.GetPath()]
		delete(g.git.movedTodo, entry.GetPath())
	}
	change := g.newGitChange(entry, old, text)
	change.WorkDir = workDir
	return g.Names.ValidateGitChange(change)
}

// describeInvalid returns the violation for an error of validateChange.
func describeInvalid(file string, err error) settings.Violation {
	if hidden, isHidden := errors.AsType[protected.HiddenFileError](err); isHidden {
		return violation.New(settings.DeniedWrite, string(hidden), violation.GitHiddenFile)
	}
	reason := violation.GitInvalidContent
	if _, isSystemError := errors.AsType[unix.Errno](err); isSystemError {
		reason = violation.GuardFailure
	}
	v := violation.New(settings.DeniedWrite, file, reason)
	v.Reason += ": " + err.Error()
	return v
}

func (c *call) denyInvalid(file string, err error) {
	v := describeInvalid(file, err)
	c.addDenial(&resolvedPath{path: v.Target}, v.Kind, v.Code).Violation = v
	c.isInvalid = true
}

// renameValidated is a rename of the file at from to a Validated name.
func (c *call) renameValidated(from, to *resolvedPath, entry protected.GitEntry, flags int) {
	if to.exists() && flags&unix.RENAME_NOREPLACE != 0 {
		c.setResult(unix.EEXIST)
		return
	}
	if flags&^unix.RENAME_NOREPLACE != 0 || from.hasTrailingSlash || to.hasTrailingSlash {
		c.setResult(unix.EINVAL)
		return
	}
	content, err := readContent(from.dir, from.name)
	var old fileContent
	if err == nil && to.exists() {
		old, err = readContent(to.dir, to.name)
	}
	if !c.setResult(err) || from.path == to.path {
		return
	}
	workDir, _ := c.readProcLink("cwd") // a thread that has gone gets no change
	content.text, err = c.validateChange(entry, old.text, content.text, workDir)
	if err != nil {
		c.denyInvalid(to.path, err)
		c.setResult(unix.EROFS)
		return
	}
	if entry.Format == git.Config && to.exists() {
		content.stat.Mode = old.stat.Mode
	}
	if !c.prepareRemoval(from) {
		return
	}
	c.isCopy = true
	store := func() error {
		if err := storeContent(to.dir, to.name, content); err != nil {
			return err
		}
		return unix.Unlinkat(from.dir, from.name, 0)
	}
	if c.performChange(store, from, to) {
		c.Names.ForgetInode(to.stat)
		c.trackValidated(entry, content.text)
	}
}

func (g *Guard) trackValidated(entry protected.GitEntry, text string) {
	switch {
	case entry.Format == git.GitFile && text == "":
		g.Names.AddCreatedRepository(entry.GetPath())
	case entry.Format == git.GitFile:
		g.Names.TrackGitFile(entry.Dir)
	case entry.Format == git.Config || entry.Format == git.GitDirFile:
		g.Names.InvalidateWorkTrees()
	}
}

// prepareRemoval updates the state that depends on the file at p, before p is unlinked or renamed. It reports whether the call
// may proceed.
func (c *call) prepareRemoval(p *resolvedPath) bool {
	entry, isValidated := c.findValidated(p)
	switch {
	case !isValidated:
	case entry.Format == git.GitFile:
		c.Names.TrackRemovedGitFile(entry.Dir)
	case entry.Format == git.RebaseTodo && c.isMove:
		content, _ := readContent(p.dir, p.name) // without it, the user's commands run only in a sandbox
		c.git.movedTodo[p.path] = content.text
	case entry.Format == git.Config && !entry.IsLinked && protected.Fold(entry.Name) == "config" && c.Names.UsesLongHashes(entry):
		return c.setResult(c.emptyIndexFiles(entry.Dir))
	}
	return true
}

// emptyIndexFiles keeps git from reading the index files of gitDir under another object format, in which they would have other paths.
func (c *call) emptyIndexFiles(gitDir string) error {
	for _, file := range protected.ListIndexFiles(gitDir) {
		dir, err := c.closeAfterAttempt(nofollow.Open(c.hostRoot, path.Dir(file), unix.O_DIRECTORY))
		if err == nil {
			err = c.recordReplacement(file)
		}
		if err == nil {
			err = storeContent(dir, path.Base(file), fileContent{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// authorizeRepositoryMarker reports whether op may create p. It denies a path that would complete a repository with hooks or
// unvalidated settings. isPlain says that p will be an empty directory or a regular file.
func (c *call) authorizeRepositoryMarker(p *resolvedPath, op protected.Op, isPlain bool) bool {
	isDotGit := op == protected.MakeDir && protected.IsDotGit(p.path)
	if !isDotGit && !protected.IsRepositoryMarker(p.path) {
		return true
	}
	if !c.isExclusive {
		c.isExclusive, c.needsRetry = true, true
		return false
	}
	dir := path.Dir(p.path)
	switch {
	case isDotGit && c.Names.AddWorkTree(dir, nil) == "", !isDotGit && !c.Names.CompletesRepository(p.path):
		return true
	case !isDotGit && isPlain && git.Classify(p.name).Class != git.Validated && c.validateRepository(dir):
		c.Names.AddCreatedRepository(dir)
		return true
	}
	c.addDenial(p, settings.DeniedWrite, violation.GitNewRepository)
	return false
}

// authorizeSpecialFile keeps FIFOs and sockets out of git directories, where git on the host would wait on one, or talk to it.
func (c *call) authorizeSpecialFile(p *resolvedPath) bool {
	if c.Names.InGitDir(p.path) {
		c.addDenial(p, settings.DeniedWrite, violation.ProtectedName)
		return false
	}
	return c.authorizeRepositoryMarker(p, protected.Write, false)
}

// validateRepository reports whether all that dir holds may be in a new git directory, and keeps it so.
func (c *call) validateRepository(dir string) bool {
	return filepath.WalkDir(dir, func(file string, info fs.DirEntry, err error) error {
		if err != nil || file == dir {
			return err
		}
		entry := protected.GitEntry{Rule: git.Classify(paths.TrimDir(file, dir)), Dir: dir, Name: paths.TrimDir(file, dir)}
		isRegular := info.Type().IsRegular()
		switch entry.Class {
		case git.Data, git.Template:
			if isRegular || info.IsDir() && entry.IsTree {
				return nil
			}
		case git.Directory:
			if info.IsDir() {
				return nil
			}
		case git.Validated:
			return c.revalidateFile(entry)
		}
		return unix.EPERM
	}) == nil
}

func (c *call) revalidateFile(entry protected.GitEntry) error {
	parent, name := path.Split(entry.GetPath())
	dir, err := c.closeAfterAttempt(nofollow.Open(c.hostRoot, path.Clean(parent), unix.O_DIRECTORY))
	if err != nil {
		return err
	}
	content, err := readContent(dir, name)
	if err != nil {
		return err
	}
	change := c.newGitChange(entry, "", content.text)
	change.IsCreated = true
	content.text, err = c.Names.ValidateGitChange(change)
	if err == nil {
		err = c.recordReplacement(entry.GetPath())
	}
	if err != nil {
		return err
	}
	return storeContent(dir, name, content)
}
