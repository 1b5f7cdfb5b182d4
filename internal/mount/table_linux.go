package mount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/mount/watch"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/mounter"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// Input is what the mounts of one sandbox are made from.
type Input struct {
	Mounts []wrap.Mount // srt's
	Spec   *policy.Spec
	Homes  []string

	Temp string // the sandbox's TMPDIR

	Programs []string // that must run inside, whatever the policy hides
	Files    []string // srt's own files, which no mask hides

	OnInvalid func(error) // is called if a change on the host invalidates a mount
}

// A Table is the mounts of one sandbox.
type Table struct {
	*visibility.View
	ForBwrap   []wrap.Mount
	ForMounter []mounter.Step
	Programs   []string // where those of the Input are found inside

	runtimeRoot, state string
	placeholders       *placeholder.Set
	watch              *watch.Watch
}

// NewTable starts a Table, which must be closed. The runtime root holds the
// files of every worker and sandbox of this user, and state is this one's directory there.
func NewTable(runtimeRoot, state string) *Table {
	return &Table{runtimeRoot: runtimeRoot, state: state}
}

// Build computes the mounts, and starts to watch the paths that they depend on.
func (t *Table) Build(in Input) error {
	mounts, watched, err := t.reservePaths(in, filterUnrequested(in.Mounts, in.Spec, t.runtimeRoot))
	if err != nil {
		return err
	}
	for _, file := range in.Spec.Redacted {
		if visibility.NewView(mounts).GetKind(file.Path) > visibility.Writable || paths.IsWithinAny(file.Path, in.Spec.Unrestricted) {
			continue
		}
		mounts = append(mounts, wrap.Mount{Op: wrap.ReadOnly, Dest: file.Path, Substitute: wrap.Mask, Content: file.Content})
		if file.Replaceable {
			watched = append(watched, file.Path)
		}
	}
	shown, err := t.writeMasks(in, mounts)
	if err != nil {
		return err
	}
	mounts, err = t.insertPrivateTmp(mounts, in)
	if err != nil {
		return err
	}
	for _, dir := range append([]string{in.Temp}, in.Spec.Unrestricted...) {
		mounts = append(mounts, wrap.Mount{Op: wrap.Bind, Source: dir, Dest: dir})
		shown = append(shown, dir)
	}
	for _, device := range in.Spec.Devices {
		mounts = append(mounts, wrap.Mount{Op: wrap.DevBind, Source: device, Dest: device})
	}
	view := visibility.NewView(mounts)
	for _, file := range in.Files {
		file = paths.ResolveExisting(file)
		shown = append(shown, file)
		if paths.IsWithin(file, t.runtimeRoot) && view.GetKind(file) == visibility.Hidden {
			mounts = append(mounts, wrap.Mount{Op: wrap.ReadOnly, Source: file, Dest: file})
		}
	}
	for _, program := range in.Programs {
		program = paths.ResolveExisting(program)
		// In the runtime directory, it must not be on a mount that a policy has made writable.
		if kind := view.GetKind(program); kind > visibility.Writable || paths.IsWithin(program, t.runtimeRoot) {
			alias := "/dev/.srtkit/" + filepath.Base(program)
			mounts = append(mounts, wrap.Mount{Op: wrap.ReadOnly, Source: program, Dest: alias})
			program = alias
		}
		t.Programs = append(t.Programs, program)
	}
	masks := widenMasks(append(slices.Clip(in.Spec.HomeMasks), visibility.TmpfsMask{Dir: t.runtimeRoot}), append(shown, t.Programs...))
	t.View = visibility.NewView(mounts, masks...)
	t.ForBwrap, t.ForMounter = splitMounts(mounts, masks)
	if err := t.addOverlays(in.Spec.Intercepted.Overlays); err != nil {
		return err
	}

	isHidden := func(path string) bool {
		return t.GetKind(path) == visibility.Hidden || paths.IsWithinAny(path, in.Spec.Unrestricted)
	}
	t.watch, err = watch.Start(watch.Paths{
		Kept:    append(watched, slices.DeleteFunc(slices.Clone(in.Spec.HiddenLinks), isHidden)...),
		Missing: slices.DeleteFunc(slices.Clone(in.Spec.MissingHidden), isHidden),
	}, in.OnInvalid)
	return err
}

// writeMasks writes the sandbox's own copy of each masked file, and rejects a file that srt left unmasked.
func (t *Table) writeMasks(in Input, mounts []wrap.Mount) (masked []string, err error) {
	for i, m := range mounts {
		if m.Substitute != wrap.Mask {
			continue
		}
		mounts[i].Source = t.state + "/mask" + strconv.Itoa(i)
		if err := os.WriteFile(mounts[i].Source, []byte(m.Content), 0o600); err != nil {
			return nil, err
		}
		masked = append(masked, m.Dest)
	}
	for _, path := range in.Spec.RequiredMasks {
		if visibility.NewView(mounts, in.Spec.HomeMasks...).GetKind(path) <= visibility.Writable {
			return nil, fmt.Errorf("credentials.files: srt cannot mask %s, which is not a readable text file, and would leave it as it is; use mode \"deny\"", path)
		}
	}
	return masked, nil
}

// GetLockFile returns a file that must stay open while the sandbox lives, or nil.
func (t *Table) GetLockFile() *os.File {
	if t.placeholders == nil {
		return nil
	}
	return t.placeholders.Locks
}

// Err returns an error if a change on the host has invalidated a mount so far.
func (t *Table) Err() error { return t.watch.Err() }

// Close releases the table after the sandbox has ended. It returns what Err would have.
func (t *Table) Close() (err error) {
	if t.watch != nil {
		err = t.Err()
		t.watch.Stop()
	}
	if t.placeholders != nil {
		t.placeholders.Release()
	}
	return err
}
