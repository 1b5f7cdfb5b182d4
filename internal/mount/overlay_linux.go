package mount

import (
	"fmt"
	"maps"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/mounter"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// addOverlays appends the mounter's steps for overlays. It skips a directory that the sandbox cannot see.
func (t *Table) addOverlays(overlays []intercept.Overlay) error {
	for _, overlay := range overlays {
		dir, kind := overlay.Dir, t.GetKind(overlay.Dir)
		isBelow := func(path string) bool { return path != dir && paths.IsWithin(path, dir) }
		// overlayfs shows no mount below its layers, so it would expose what such a mount hides.
		hasMountBelow := slices.ContainsFunc(t.Mounts, func(m wrap.Mount) bool { return isBelow(m.Dest) }) ||
			slices.ContainsFunc(t.Masks, func(mask visibility.TmpfsMask) bool {
				return paths.IsWithin(mask.Dir, dir) || kind == visibility.Hidden && slices.ContainsFunc(mask.Visible, isBelow)
			})
		switch {
		case hasMountBelow:
			return fmt.Errorf("stub a program in %s: the sandbox has a mount below that directory; remove the rule that names a path in it", dir)
		case kind == visibility.Hidden || kind == visibility.Private:
			continue
		case kind != visibility.ReadOnly:
			return fmt.Errorf("stub a program in %s: the directory is on a writable mount", dir)
		}
		t.ForMounter = append(t.ForMounter, mounter.Step{Action: mounter.MountOverlay, Path: dir})
		for _, layer := range overlay.Layers {
			t.ForMounter = append(t.ForMounter, mounter.Step{Action: mounter.AddLayer, Path: layer})
		}
		for _, name := range slices.Sorted(maps.Keys(overlay.Originals)) {
			t.ForMounter = append(t.ForMounter, mounter.Step{Action: mounter.BindReplaced, Path: dir + "/" + name, Target: overlay.Originals[name]})
		}
	}
	return nil
}
