package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/git/patch"
)

// WriteDiff writes the changes of run as a git patch. It returns the summary,
// and the changed files that a patch cannot name. Files that have changed since, or lack a backup, are omitted with an error.
func WriteDiff(run Run, w io.Writer) (summary Summary, omitted []string, err error) {
	root := run.ReadHeader().Root
	hashSize, _ := hostgit.ConfigReader{Untrusted: []string{root}}.GetHashSize(hostgit.ListGitDirs(root)[0]) // without a repository it is SHA-1's
	// w may use a descriptor that the private thread lacks.
	reader, writer := io.Pipe()
	done := make(chan error)
	go func() {
		err := withJournal(run.Dir, lockTimeout, false, func(s storedJournal) (err error) {
			summary = s.summarize()
			buffered := bufio.NewWriter(writer)
			omitted, err = s.writePatches(buffered, summary, hashSize)
			return errors.Join(err, buffered.Flush())
		})
		_ = writer.Close()
		done <- err
	}()
	_, copyErr := io.Copy(w, reader)
	_ = reader.Close()
	if err = <-done; copyErr != nil {
		err = copyErr
	}
	return summary, omitted, err
}

func (s storedJournal) writePatches(w io.Writer, summary Summary, hashSize int) (omitted []string, err error) {
	u := newUndoer(s.Journal, false)
	var conflicts, unavailable []string
	for _, change := range summary.Changes {
		e := s.entries[change.Path]
		before, after := patch.Version{Mode: getPatchMode(e.before, true)}, patch.Version{Mode: getPatchMode(e.after, false)}
		name := paths.TrimDir(e.path, s.header.Root)
		switch {
		case before.Mode == 0 && after.Mode == 0:
			continue
		case !paths.IsWithin(e.path, s.header.Root) || strings.Contains("/"+strings.ToLower(name)+"/", "/.git/"):
			omitted = append(omitted, e.path)
			continue
		}
		var beforeErr, afterErr error
		// A change of mode needs no content, whatever the file's size.
		if e.before != e.after || e.after.has(isWritten) {
			before.Content, beforeErr = u.readOriginal(e.before)
			after.Content, afterErr = u.readFinal(e.after, e.path)
		}
		switch {
		case beforeErr == ErrConflict || afterErr == ErrConflict || e.isConflict:
			conflicts = append(conflicts, e.path)
		case beforeErr != nil || afterErr != nil:
			unavailable = append(unavailable, e.path)
		default:
			if err := patch.Write(w, name, before, after, hashSize); err != nil {
				return omitted, err
			}
		}
	}
	if conflicts != nil {
		err = fmt.Errorf("the patch omits these paths, which have %w: %s", ErrConflict, FormatPaths(conflicts))
	}
	if unavailable != nil {
		err = errors.Join(err, fmt.Errorf("the patch omits these paths, which are over %d MiB, are unreadable or have no backup: %s", MaxFileSize>>20, FormatPaths(unavailable)))
	}
	return omitted, errors.Join(err, Summary{IsIncomplete: summary.IsIncomplete}.CheckUndoable())
}

// getPatchMode returns 0 for a file that git cannot track.
func getPatchMode(f *file, isBefore bool) uint32 {
	switch {
	case f != nil && f.target != "":
		return patch.SymlinkMode
	case !f.isRegular():
		return 0
	case isBefore && f.before.mode&0o100 != 0, !isBefore && f.after.mode&0o100 != 0:
		return patch.ExecutableMode
	}
	return patch.RegularMode
}

func (u *undoer) readOriginal(f *file) (string, error) {
	switch {
	case !f.isRegular():
		return u.readFinal(f, "")
	case u.lacksBackup(f):
		return "", ErrNotUndoable
	case !f.has(hasCopy | hasLink):
		return u.readFinal(f, f.names[0].path)
	}
	n := u.backups.openOriginal(f)
	defer n.close()
	return n.readContent()
}

// readFinal returns the content that the run left in f, which is at name.
func (u *undoer) readFinal(f *file, name string) (string, error) {
	if f == nil {
		return "", nil
	} else if !f.isRegular() {
		return f.target, nil
	}
	n := openNode(name)
	defer n.close()
	if n.err == nil && !u.isFinalVersion(f, n) {
		return "", ErrConflict
	}
	return n.readContent()
}

func (n node) readContent() (string, error) {
	if n.size > MaxFileSize {
		return "", unix.EFBIG
	}
	source, err := n.openFile(unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer source.Close()
	var content strings.Builder
	content.Grow(int(n.size))
	_, err = io.CopyN(&content, source, n.size)
	return content.String(), err
}
