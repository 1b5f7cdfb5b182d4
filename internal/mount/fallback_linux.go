package mount

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// reservePaths ensures that every path that a mount protects exists while the sandbox runs. It
// returns the mounts to use, and the paths whose removal would detach one.
//
// Other sandboxes create and remove placeholders while srt reads the disk, so
// srt's result for whether a path exists is only a hint.
func (t *Table) reservePaths(in Input, mounts []wrap.Mount) (kept []wrap.Mount, watched []string, err error) {
	var grants []wrap.Mount
	parents := map[string]bool{}
	for _, m := range mounts {
		if m.Op == wrap.Bind && m.Dest != "/proc" {
			grants = append(grants, m)
		}
		parents[filepath.Dir(m.Dest)] = true
	}
	r := reserver{Input: in, table: t, grants: visibility.NewView(grants), seen: map[string]string{}}
	for _, m := range mounts {
		protects := m.Op == wrap.Tmpfs || m.Op == wrap.ReadOnly && m.Dest != "/"
		switch {
		case !protects:
		case r.isInGrant(m.Dest):
			ancestor, err := r.reservePath(m.Dest, m.Op == wrap.Tmpfs || parents[m.Dest] || m.Substitute == wrap.EmptyDir)
			if err != nil {
				return nil, nil, fmt.Errorf("cannot protect %s: %w", m.Dest, err)
			} else if ancestor != "" {
				continue
			}
			if m.Substitute == wrap.EmptyDir { // the user has just made it
				m = wrap.Mount{Op: m.Op, Source: m.Dest, Dest: m.Dest}
			}
			watched = append(watched, m.Dest)
		case !placeholder.IsOccupied(m.Dest):
			continue // nothing is there, and the command can put nothing there
		case m.Source != m.Dest && (m.Dest != wrap.SSHConfig || slices.Contains(in.Spec.Filesystem.Literal.DenyRead, m.Dest)):
			watched = append(watched, m.Dest)
		}
		kept = append(kept, m)
	}
	view := visibility.NewView(kept)
	for _, ancestor := range r.placeholderMounts {
		if view.FindMount(ancestor.Dest).Op != wrap.Tmpfs {
			kept = append(kept, ancestor)
			watched = append(watched, ancestor.Dest)
		}
	}
	return kept, watched, nil
}

func (t *Table) acquirePlaceholder(path string, shape placeholder.FileType) (info fs.FileInfo, isPlaceholder bool, err error) {
	if t.placeholders == nil {
		t.placeholders, err = placeholder.NewSet(filepath.Join(t.runtimeRoot, rundir.LockFile), filepath.Join(t.state, rundir.RecordFile))
		if err != nil {
			return nil, false, err
		}
	}
	return t.placeholders.Acquire(path, shape)
}

// ReserveClaims creates the claimed directories of spec, so that they can be mounted. Close
// removes those that are still empty. A guard needs none, since it creates them on demand.
func (t *Table) ReserveClaims(spec *policy.Spec) error {
	if spec.Mode == policy.ModeGuard {
		return nil
	}
	for _, claim := range spec.Claims {
		if _, _, err := t.acquirePlaceholder(claim.Dir, placeholder.Dir); err != nil {
			return err
		}
	}
	return nil
}

type reserver struct {
	Input
	table             *Table
	grants            *visibility.View
	seen              map[string]string // the placeholder at or above each path, or ""
	placeholderMounts []wrap.Mount
}

func (r *reserver) isInGrant(path string) bool {
	return path != "/" && r.grants.FindMount(filepath.Dir(path)).Op == wrap.Bind
}

// choosePlaceholderType uses a directory for a directory, so that the host can still create files in it.
func (r *reserver) choosePlaceholderType(path string, isDir bool) placeholder.FileType {
	above := filepath.Dir(path)
	switch {
	case isDir || protected.IsDir(path) || strings.HasSuffix(path, "/srtkit") || strings.HasSuffix(path, "/srtkit/srt"):
		return placeholder.Dir
	case slices.Contains(r.Homes, above): // git stops at a ~/.gitconfig that it cannot open
		return placeholder.File
	}
	return placeholder.Socket
}

// reservePath returns the placeholder that covers path, or "" if the user's own file is there.
func (r *reserver) reservePath(path string, isDir bool) (ancestor string, err error) {
	ancestor, seen := r.seen[path]
	if seen || !r.isInGrant(path) {
		return ancestor, nil
	}
	defer func() { r.seen[path] = ancestor }()
	ancestor, err = r.reservePath(filepath.Dir(path), true)
	if ancestor != "" || err != nil {
		return ancestor, err
	}
	info, isPlaceholder, err := r.table.acquirePlaceholder(path, r.choosePlaceholderType(path, isDir))
	if !isPlaceholder || err != nil {
		return "", err
	}
	source := path
	if !info.IsDir() {
		// srt mounts /dev/null for a missing file, which is not readable on that mount.
		source = filepath.Join(r.table.state, "empty")
		if err := os.WriteFile(source, nil, 0o600); err != nil {
			return "", err
		}
	}
	r.placeholderMounts = append(r.placeholderMounts, wrap.Mount{Op: wrap.ReadOnly, Source: source, Dest: path})
	return path, nil
}
