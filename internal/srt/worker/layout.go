//go:build linux || darwin

package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// ErrTooManyMounts is a policy that bubblewrap could not be given.
var ErrTooManyMounts = errors.New("the policy needs more mounts than the 3,000 or so that bubblewrap takes; deny whole directories rather than the files in them")

// A LayoutRequest asks for the sandbox of one filesystem policy.
type LayoutRequest struct {
	Settings   settings.Settings // only Filesystem counts
	Home       string
	Credential *Credential

	// Dir is where srt looks for the names that it always protects. With no Dir, it protects none.
	Dir string
}

// These replace the proxy token and the sandbox's credential in a cached layout.
const tokenPlaceholder, credentialPlaceholder = "\x00token", "\x00tag"

// GetLayout returns the sandbox that srt would make.
func (w *Worker) GetLayout(ctx context.Context, r LayoutRequest) (*wrap.Wrap, error) {
	if r.Dir != "" || w.cache == nil {
		return w.requestLayout(ctx, r)
	}
	// srt inspects only the paths in the settings, and wrap.SSHConfig.
	l := r.Settings.Filesystem.Literal
	inspected := slices.Concat(l.DenyRead, l.AllowRead, l.AllowWrite, l.DenyWrite, []string{wrap.SSHConfig})
	if slices.ContainsFunc(l.DenyRead, func(path string) bool { return filepath.Dir(path) == "/" && paths.ResolveExisting(path) == "/" }) {
		top, _ := filepath.Glob("/*") // srt masks these instead of the root
		inspected = append(inspected, top...)
	}
	before := paths.ComputeFingerprint(inspected)
	rules, _ := json.Marshal(r.Settings.Filesystem) // they have been marshalled before
	key := "layout" + string(before.Shape[:]) + string(rules)
	// The home affects only the directories that srt makes writable by default, which are dropped unless a rule
	// overlaps them.
	if len(l.DenyRead) > 0 || overlapsAny(r.Home, l.AllowWrite) {
		key += r.Home
	}
	layout := new(wrap.Wrap)
	if !loadCached(w.cache, key, layout) || layout.CheckIsolation() != nil {
		var err error
		layout, err = w.requestLayout(ctx, r)
		if err != nil {
			return nil, err
		}
		// These name the proxy's ports on the host, which are of no use inside, and may be yet to be chosen.
		layout.Set = slices.DeleteFunc(layout.Set, func(entry string) bool { return strings.HasPrefix(entry, "CLAUDE_CODE_HOST_") })
		layout.Mounts = slices.DeleteFunc(layout.Mounts, func(m wrap.Mount) bool { return paths.IsWithin(m.Dest, w.tmp) })
		replaceAll(layout.Set, w.token, tokenPlaceholder, r.Credential.Encoded(), credentialPlaceholder)
		if paths.ComputeFingerprint(inspected) == before { // otherwise the paths changed while srt inspected them
			storeCached(w.cache, key, layout)
		}
	}
	replaceAll(layout.Set, tokenPlaceholder, w.token, credentialPlaceholder, r.Credential.Encoded())
	return layout, nil
}

// overlapsAny reports whether dir lies in one of others, or holds one.
func overlapsAny(dir string, others []string) bool {
	dir = paths.ResolveExisting(dir)
	return slices.ContainsFunc(others, func(other string) bool {
		other = paths.ResolveExisting(other)
		return paths.Overlap(other, dir)
	})
}

func replaceAll(list []string, oldNew ...string) {
	for i := range list {
		for pair := range slices.Chunk(oldNew, 2) {
			list[i] = strings.ReplaceAll(list[i], pair[0], pair[1])
		}
	}
}

func (w *Worker) requestLayout(ctx context.Context, r LayoutRequest) (*wrap.Wrap, error) {
	if err := w.Init(ctx); err != nil {
		return nil, err
	}
	if err := w.waitWithWatchdog(ctx, w.wrapSemaphore, neverWait); err != nil {
		return nil, err
	}
	releaseSemaphore := func() {
		w.wrapSemaphore <- struct{}{}
	}
	sent := w.startRequest(request{Op: "wrap", Settings: &r.Settings, Dir: cmp.Or(r.Dir, w.tmp), Home: r.Home, Tag: r.Credential.id, Masked: w.spec.Masked})
	m, err := w.waitForReply(ctx, sent)
	if !isClosed(sent.replied) {
		go func() { // srt is still in the directory
			_ = w.waitWithWatchdog(context.Background(), sent.replied, alwaysWait)
			releaseSemaphore()
		}()
		return nil, err
	}
	defer releaseSemaphore()
	if err != nil && strings.Contains(err.Error(), "bwrap accepts") {
		return nil, fmt.Errorf("%layout (srt says: %layout)", ErrTooManyMounts, err)
	} else if err != nil {
		return nil, w.classifyError(err)
	}
	layout, err := wrap.Parse(m.Line, m.Mounts)
	if err != nil {
		return nil, host.NewBlockedError(settings.SrtUnsupported, w.CLI, -1, "cannot read the command line of srt "+w.Version+": "+err.Error())
	}
	return layout, readMasks(layout.Mounts)
}

// readMasks takes the content of each masked file, since srt replaces them at every wrap.
func readMasks(mounts []wrap.Mount) error {
	for i, m := range mounts {
		if m.Substitute != wrap.Mask {
			continue
		}
		content, err := os.ReadFile(m.Source)
		if err != nil {
			return err
		}
		mounts[i].Content = string(content)
	}
	return nil
}
