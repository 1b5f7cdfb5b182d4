// Package mount tightens the mounts that srt chose for a Linux sandbox, and keeps them in force while it runs.
package mount

import (
	"path"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/mounter"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// filterUnrequested returns srt's mounts without those that the rules did not ask for, such
// as a /tmp/claude that every sandbox would share, and without those that
// would change nothing.
func filterUnrequested(mounts []wrap.Mount, spec *policy.Spec, runtimeRoot string) []wrap.Mount {
	granted := spec.Filesystem.Literal.AllowWrite
	if spec.Filesystem.Default == "allow" {
		granted = []string{"/"}
	}
	granted = slices.Clone(granted)
	for i, root := range granted {
		granted[i] = paths.ResolveExisting(root)
	}
	masked := visibility.NewView(nil, spec.HomeMasks...)
	return slices.DeleteFunc(slices.Clone(mounts), func(m wrap.Mount) bool {
		return paths.IsWithin(m.Dest, runtimeRoot) || paths.IsWithinAny(m.Dest, spec.Unrestricted) ||
			m.Op == wrap.Bind && m.Dest != "/proc" && !paths.IsWithinAny(m.Dest, granted) ||
			masked.IsMasked(m.Dest) && !masked.ContainsMount(m.Dest) && m.Substitute != wrap.Mask
	})
}

// widenMasks returns masks with the paths in more exposed.
func widenMasks(masks []visibility.TmpfsMask, more []string) (widened []visibility.TmpfsMask) {
	for _, v := range masks {
		if !paths.IsWithinAny(v.Dir, more) {
			widened = append(widened, v.WithVisible(more))
		}
	}
	return widened
}

// splitMounts gives the mounter the tmpfs masks, and each masked path with
// no later mount below it. The rest is for bubblewrap.
func splitMounts(mounts []wrap.Mount, masks []visibility.TmpfsMask) (forBwrap []wrap.Mount, forMounter []mounter.Step) {
	for _, v := range masks {
		forMounter = append(forMounter, mounter.Step{Action: mounter.MountTmpfs, Path: v.Dir})
		for _, shown := range v.Visible {
			forMounter = append(forMounter, mounter.Step{Action: mounter.BindOriginal, Path: shown})
		}
		for _, link := range v.Links {
			forMounter = append(forMounter, mounter.Step{Action: mounter.CreateSymlink, Path: link.Path, Target: link.Target})
		}
	}
	view := visibility.NewView(mounts, masks...)
	hasMountBelow := map[string]bool{}
	var readOnly []wrap.Mount
	for _, m := range slices.Backward(mounts) {
		isTopmost := m.Hides() && view.FindMount(m.Dest) == m
		switch {
		case !isTopmost || hasMountBelow[m.Dest] || view.IsMasked(m.Dest) || slices.ContainsFunc(masks, func(mask visibility.TmpfsMask) bool { return paths.IsWithin(mask.Dir, m.Dest) }):
			forBwrap = append(forBwrap, m)
			if isTopmost && m.Op == wrap.Tmpfs { // a write would otherwise succeed, and be thrown away
				readOnly = append(readOnly, wrap.Mount{Op: wrap.RemountReadOnly, Dest: m.Dest})
			}
		case m.Op == wrap.Tmpfs:
			forMounter = append(forMounter, mounter.Step{Action: mounter.MaskDir, Path: m.Dest})
		default:
			forMounter = append(forMounter, mounter.Step{Action: mounter.MaskFile, Path: m.Dest})
		}
		for p := m.Dest; !hasMountBelow[p]; p = path.Dir(p) {
			hasMountBelow[p] = true
		}
	}
	slices.Reverse(forBwrap)
	return append(forBwrap, readOnly...), forMounter
}
