// Package paths compares and resolves absolute file paths.
package paths

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// IsWithin reports whether path is dir or lies under it. Both must be clean.
func IsWithin(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == filepath.Separator || os.IsPathSeparator(dir[len(dir)-1]))
}

// IsWithinAny reports whether path is Within one of dirs.
func IsWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return IsWithin(path, dir) })
}

// Overlap reports whether either path is Within the other.
func Overlap(a, b string) bool { return IsWithin(a, b) || IsWithin(b, a) }

// ContainsAny reports whether one of paths is Within dir.
func ContainsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return IsWithin(path, dir) })
}

// ResolveExisting resolves the symbolic links in as much of path as exists.
func ResolveExisting(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	dir := filepath.Dir(path)
	if dir == path {
		return path
	}
	return filepath.Join(ResolveExisting(dir), filepath.Base(path))
}

// A Link is a symbolic link at a path that has no other in it.
type Link struct{ Path, Target string }

// Resolve returns the path at which the kernel would create the absolute path, and the symbolic links that it
// traverses. Unlike ResolveExisting, it follows dangling links.
func Resolve(path string) (resolved string, links []Link) { return new(Resolver).Resolve(path) }

// A Resolver resolves many paths, and caches each readlink. The zero value is ready to use.
type Resolver struct{ targets map[string]string }

func (r *Resolver) readlink(path string) string {
	target, known := r.targets[path]
	if !known {
		if r.targets == nil {
			r.targets = map[string]string{}
		}
		target, _ = os.Readlink(path)
		r.targets[path] = target
	}
	return target
}

// Resolve is like the function of that name.
func (r *Resolver) Resolve(path string) (resolved string, links []Link) {
	const maxLinks = 40 // as in Linux
	resolved = "/"
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(resolved, name)
		if len(next) <= len(resolved) || len(links) == maxLinks {
			resolved = next
			continue
		}
		target := r.readlink(next)
		if target == "" {
			resolved = next
			continue
		}
		links = append(links, Link{next, target})
		path = target + "/" + path
		if filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, links
}

// ResolveDir returns a directory, or for "" the working one, as an absolute path without links.
func ResolveDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", err
	}
	_, err = os.Stat(dir + "/")
	return dir, err
}

// Exists reports whether anything, even a dangling link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Expand makes an entry of a settings file absolute, and cleans it as text.
func Expand(entry, dir, home string) string {
	switch {
	case entry == "~" || strings.HasPrefix(entry, "~/"):
		return filepath.Join(home, entry[1:])
	case strings.HasPrefix(entry, "/"):
		return filepath.Clean(entry)
	}
	return filepath.Join(dir, entry)
}

// ExpandUncleaned is Expand without filepath.Clean, so that ".." keeps its meaning after a symbolic link.
func ExpandUncleaned(entry, dir, home string) string {
	if entry == "~" || strings.HasPrefix(entry, "~/") {
		return home + entry[1:]
	}
	return JoinUncleaned(dir, entry)
}

// JoinUncleaned returns the file that a process in dir would open for path.
func JoinUncleaned(dir, path string) string {
	if strings.HasPrefix(path, "/") || filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// FindRoot returns dir, or the nearest directory above it, that has a file called name. It returns "" if there is none.
func FindRoot(dir, name string) string {
	for ; !Exists(filepath.Join(dir, name)); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return dir
}

// TrimDir returns the part of path that lies under dir, or "." for dir itself.
func TrimDir(path, dir string) string {
	if path == dir {
		return "."
	}
	return strings.TrimPrefix(strings.TrimPrefix(path, dir), "/")
}

// GetParent is a quicker filepath.Dir for a clean, absolute path. It returns "" in the place of "/".
func GetParent(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

// IsDir reports whether path leads to a directory.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// MakeKey returns a unique, readable file name derived from name, a path or a branch.
func MakeKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	plain := slices.DeleteFunc([]byte(filepath.Base(name)), func(c byte) bool {
		return c != '-' && c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
	})
	return fmt.Sprintf("%.40s-%x", plain, sum[:8])
}

// MakeSet returns a set that holds each of paths.
func MakeSet(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}
