package preset

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Prepare creates the cache directory and the files that the grant's commands need.
func (g Grant) Prepare() error {
	err := g.prepareCache()
	for _, path := range g.Outputs {
		if err == nil {
			err = createOutput(path)
		}
	}
	if err != nil {
		return fmt.Errorf("preset %s: %w", g.Preset, err)
	}
	return nil
}

// createOutput creates an empty file unless one exists. It rejects a
// symlink, which an earlier command could have left at path.
func createOutput(path string) error {
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	} else if err == nil {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}

func (g Grant) prepareCache() error {
	if g.Cache == "" {
		return nil
	}
	if err := os.MkdirAll(g.Cache, 0o700); err != nil {
		return err
	}
	cache, err := os.OpenRoot(g.Cache) // commands may have left links in it
	if err != nil {
		return err
	}
	defer cache.Close()
	for name, content := range g.Files {
		if err := replaceFile(cache, name, content); err != nil {
			return fmt.Errorf("%w; remove the cache %s", err, g.Cache)
		}
	}
	for name, target := range g.OutputLinks {
		if err := replaceLink(cache, name, target); err != nil {
			return fmt.Errorf("%w; remove the cache %s", err, g.Cache)
		}
	}
	for name, target := range g.Links {
		// Without the link, a command only has more to download.
		if _, err := cache.Lstat(name); err != nil {
			_ = cache.MkdirAll(filepath.Dir(name), 0o777)
			_ = cache.Symlink(target, name)
		}
	}
	return nil
}

// replaceFile never opens the old file, which may be a FIFO or be in use.
func replaceFile(cache *os.Root, name, content string) error {
	if err := cache.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	temporary := name + "." + rand.Text()
	err := cache.WriteFile(temporary, []byte(content), 0o666)
	if err == nil {
		err = cache.Rename(temporary, name)
	}
	if err != nil {
		_ = cache.Remove(temporary)
	}
	return err
}

// replaceLink makes name a symlink to target, whatever is there. Another process may be doing the same.
func replaceLink(cache *os.Root, name, target string) error {
	isCorrect := func() bool {
		current, _ := cache.Readlink(name)
		return current == target
	}
	if isCorrect() {
		return nil
	}
	err := errors.Join(cache.MkdirAll(filepath.Dir(name), 0o777), cache.RemoveAll(name), cache.Symlink(target, name))
	if isCorrect() {
		return nil
	}
	return err
}
