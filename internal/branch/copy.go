package branch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// A copier copies trees from a repository to the same place in a checkout. It
// follows no link out of either, and makes what points at the first point at the second.
type copier struct {
	from, to   *os.Root
	topPattern *regexp.Regexp // of the repository's top, in a script
}

func newCopier(top, root string) (*copier, error) {
	from, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	to, err := os.OpenRoot(root)
	if err != nil {
		return nil, errors.Join(err, from.Close())
	}
	// A name that is not UTF-8 makes no pattern, and srt refuses such a project anyway.
	mention := regexp.MustCompile(regexp.QuoteMeta(strings.ToValidUTF8(top, "?")) + `([/"':\s]|$)`)
	return &copier{from, to, mention}, nil
}

func (c *copier) close() {
	_ = c.from.Close()
	_ = c.to.Close()
}

func (c *copier) copyTree(ctx context.Context, name string) error {
	info, err := c.from.Lstat(name)
	if err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	var copyDir func(dir string) error
	copyEntries := func(dir string, entries []fs.DirEntry) error {
		if err := c.copyFiles(ctx, dir, entries); err != nil {
			return err
		}
		for _, entry := range entries {
			var err error
			switch path := filepath.Join(dir, entry.Name()); {
			case entry.Type() == fs.ModeSymlink:
				err = c.copyLink(path)
			case entry.IsDir() && !workers.TryGo(func() error { return ignoreInaccessible(copyDir(path)) }):
				err = copyDir(path)
			}
			if err := cmp.Or(ignoreInaccessible(err), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	}
	copyDir = func(dir string) error {
		if err := c.to.Mkdir(dir, 0o777); err != nil {
			return err
		}
		source, err := c.from.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		entries, err := source.ReadDir(-1)
		_ = source.Close()
		return cmp.Or(err, copyEntries(dir, entries))
	}
	workers.Go(func() error { return copyEntries(filepath.Dir(name), []fs.DirEntry{fs.FileInfoToDirEntry(info)}) })
	return workers.Wait()
}

// copyFiles copies the regular files among the entries of dir, without dropping the caller's locks on them.
func (c *copier) copyFiles(ctx context.Context, dir string, entries []fs.DirEntry) error {
	files := slices.DeleteFunc(slices.Clone(entries), func(entry fs.DirEntry) bool { return !entry.Type().IsRegular() })
	if len(files) == 0 {
		return nil
	}
	return privatefd.Run(func() error {
		from, err := openSubdirectory(c.from.Name(), dir)
		if err != nil {
			return err
		}
		defer from.Close()
		to, err := openSubdirectory(c.to.Name(), dir)
		if err != nil {
			return err
		}
		defer to.Close()
		for _, file := range files {
			err := c.copyFile(from, to, file.Name(), mayContainPaths(filepath.Join(dir, file.Name())))
			if err := cmp.Or(ignoreInaccessible(err), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

// openSubdirectory follows no link out of top.
func openSubdirectory(top, dir string) (*os.Root, error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenRoot(dir)
}

// ignoreInaccessible returns nil if err says that the file was removed, or that the user cannot read it.
func ignoreInaccessible(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// mayContainPaths reports whether a file is of a kind in which installers write absolute paths.
func mayContainPaths(path string) bool {
	dir, name := filepath.Base(filepath.Dir(path)), filepath.Base(path)
	return dir == "bin" || dir == ".bin" || strings.HasPrefix(name, "__editable__") || slices.Contains([]string{".pth", ".egg-link"}, filepath.Ext(name))
}

func (c *copier) copyFile(from, to *os.Root, name string, relocate bool) error {
	const largestScript = 1 << 20
	// It must not wait on a pipe that has just taken the file's place.
	source, err := from.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	content := io.Reader(source) // from file to file, the filesystem shares the blocks if it can
	if relocate && info.Size() <= largestScript {
		text, err := io.ReadAll(source)
		if err != nil {
			return err
		}
		if !bytes.Contains(text, []byte{0}) {
			text = c.topPattern.ReplaceAll(text, []byte(strings.ReplaceAll(c.to.Name(), "$", "$$")+"${1}"))
		}
		content = bytes.NewReader(text)
	}
	copied, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, content)
	// Python's bytecode is valid only while its source keeps its time.
	return errors.Join(err, copied.Close(), to.Chtimes(name, time.Time{}, info.ModTime()))
}

func (c *copier) copyLink(path string) error {
	target, err := c.from.Readlink(path)
	if err != nil {
		return err
	}
	top := c.from.Name()
	leadsTo := target
	if !filepath.IsAbs(target) {
		leadsTo = filepath.Join(top, filepath.Dir(path), target)
	}
	switch {
	case !paths.IsWithin(leadsTo, top):
		target = leadsTo
	case filepath.IsAbs(target):
		target = c.to.Name() + target[len(top):]
	}
	return c.to.Symlink(target, path)
}
