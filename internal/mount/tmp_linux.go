package mount

import (
	"os"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// insertPrivateTmp puts the sandbox's own /tmp straight over the root, so that each
// of srt's rules still applies to whatever is shown in it.
func (t *Table) insertPrivateTmp(mounts []wrap.Mount, in Input) ([]wrap.Mount, error) {
	tmp := in.Spec.PrivateTmp
	if tmp == nil {
		return mounts, nil
	}
	own := []wrap.Mount{{Op: wrap.Bind, Source: t.state + "/slash-tmp", Dest: tmp.Dir}}
	if err := os.Mkdir(own[0].Source, 0o700); err != nil {
		return nil, err
	}
	after := 0
	for i, m := range mounts {
		if m.Dest == "/" {
			after = i
		}
	}
	var needed []string
	for _, path := range slices.Concat(in.Programs, in.Files) {
		needed = append(needed, paths.ResolveExisting(path))
	}
	for _, path := range tmp.WithVisible(needed).Visible {
		if paths.Exists(path) && !paths.IsWithin(path, t.runtimeRoot) {
			own = append(own, wrap.Mount{Op: mounts[after].Op, Source: path, Dest: path})
		}
	}
	return slices.Insert(mounts, after+1, own...), nil
}
