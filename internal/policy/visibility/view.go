// Package visibility answers what a sandbox finds at a path. It is the one
// implementation of that question, for the compiler, the mounts and the guard.
package visibility

import (
	"fmt"
	"path"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// A Kind is what a sandbox finds at a path.
type Kind int

// The kinds.
const (
	ReadOnly Kind = iota // the host's file, on a read-only mount
	Writable             // the host's file, on a writable mount
	Hidden               // a masked path, or nothing
	Replaced             // a file with substitute content
	Private              // the sandbox's own /dev, /proc or /tmp
)

// A View indexes the mounts of one sandbox, and the tmpfs masks over them. Unless
// a method says otherwise, its paths are clean and absolute, and have no symlinks.
type View struct {
	Mounts []wrap.Mount
	Masks  []TmpfsMask

	last      map[string]int    // 1 + the index of the last mount on each destination
	exposed   []map[string]bool // for each of Masks, its visible paths and symlinks
	ancestors map[string]bool   // each mount point, and every directory above one
}

// NewView indexes mounts and masks.
func NewView(mounts []wrap.Mount, masks ...TmpfsMask) *View {
	v := &View{Mounts: mounts, Masks: masks, last: map[string]int{}, ancestors: map[string]bool{}}
	for i, m := range mounts {
		if m.Op != wrap.RemountReadOnly {
			v.last[m.Dest] = i + 1
			v.addAncestors(m.Dest)
		}
	}
	for _, mask := range masks {
		exposed := paths.MakeSet(mask.Visible)
		for _, link := range mask.Links {
			exposed[link.Path] = true
		}
		for p := range exposed {
			v.addAncestors(p)
		}
		v.addAncestors(mask.Dir)
		v.exposed = append(v.exposed, exposed)
	}
	return v
}

// NewViewOfRules returns the view that path lists ask for: the longest path that
// matches decides, readable wins a tie with hidden, and unrestricted wins over both.
func NewViewOfRules(hidden, readable, unrestricted []string, masks []TmpfsMask) *View {
	var mounts []wrap.Mount
	for _, p := range hidden {
		mounts = append(mounts, wrap.Mount{Op: wrap.Tmpfs, Dest: p})
	}
	for _, p := range readable {
		mounts = append(mounts, wrap.Mount{Op: wrap.ReadOnly, Source: p, Dest: p})
	}
	slices.SortStableFunc(mounts, func(a, b wrap.Mount) int { return len(a.Dest) - len(b.Dest) })
	for _, p := range unrestricted {
		mounts = append(mounts, wrap.Mount{Op: wrap.Bind, Source: p, Dest: p})
	}
	return NewView(mounts, masks...)
}

func (v *View) addAncestors(p string) {
	for ; !v.ancestors[p]; p = path.Dir(p) {
		v.ancestors[p] = true
	}
}

// ContainsMount reports whether a mount point is at or under p, so that moving or removing p would detach it.
func (v *View) ContainsMount(p string) bool { return v.ancestors[p] }

// FindMount returns the topmost mount at p, ignoring tmpfs masks.
func (v *View) FindMount(p string) wrap.Mount {
	top := v.last["/"]
	for ; p != ""; p = paths.GetParent(p) {
		top = max(top, v.last[p])
	}
	if top == 0 {
		return wrap.Mount{}
	}
	return v.Mounts[top-1]
}

// findTmpfsMask returns the directory whose tmpfs mask hides p, or "".
func (v *View) findTmpfsMask(p string) string {
	for i, mask := range v.Masks {
		ancestor := p
		for len(ancestor) > len(mask.Dir) && !v.exposed[i][ancestor] {
			ancestor = paths.GetParent(ancestor)
		}
		if ancestor == mask.Dir {
			return mask.Dir
		}
	}
	return ""
}

// IsMasked reports whether a tmpfs mask hides p.
func (v *View) IsMasked(p string) bool { return v.findTmpfsMask(p) != "" }

// GetKind returns what the sandbox finds at p.
func (v *View) GetKind(p string) Kind {
	switch m := v.FindMount(p); {
	case m.Op == wrap.Dev || m.Op == wrap.DevBind || m.Op == wrap.Proc || m.Dest == "/proc":
		return Private
	case m.Hides() || v.IsMasked(p):
		return Hidden
	case m.Op == wrap.Bind && m.Source != m.Dest: // the sandbox's own /tmp
		return Private
	case m.Source != m.Dest:
		return Replaced
	case m.Op == wrap.Bind:
		return Writable
	}
	return ReadOnly
}

// FindMask returns the masked path that hides p, or "". isTmpfsMask says that
// it is the directory of a TmpfsMask, rather than a rule or a credential store.
func (v *View) FindMask(p string) (masked string, isTmpfsMask bool) {
	if m := v.FindMount(p); m.Hides() {
		return m.Dest, false
	}
	masked = v.findTmpfsMask(p)
	return masked, masked != ""
}

// CheckVisible returns an error if the directory or program at name cannot be reached. name may have symlinks.
func (v *View) CheckVisible(name string) error {
	resolved, links := paths.Resolve(name)
	traversed := []string{resolved}
	for _, link := range links {
		traversed = append(traversed, link.Path)
	}
	for _, p := range traversed {
		// A tmpfs mask is a directory, and so is each ancestor of a path that it exposes.
		switch masked, isTmpfsMask := v.FindMask(p); {
		case masked == "" || isTmpfsMask && v.ContainsMount(p):
		case masked == p:
			return fmt.Errorf("the policy hides %s; add it to allowRead", p)
		default:
			return fmt.Errorf("the policy hides %s, which lies in %s; add it to allowRead", p, masked)
		}
	}
	return nil
}
