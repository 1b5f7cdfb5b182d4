package mount

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/mounter"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

func makeBind(op wrap.Op, path string) wrap.Mount {
	return wrap.Mount{Op: op, Source: path, Dest: path}
}
func makeTmpfs(dir string) wrap.Mount { return wrap.Mount{Op: wrap.Tmpfs, Dest: dir} }
func makeFileMask(file string) wrap.Mount {
	return wrap.Mount{Op: wrap.ReadOnly, Source: "/dev/null", Dest: file, Substitute: wrap.Unreadable}
}

var (
	root = makeBind(wrap.ReadOnly, "/")
	home = visibility.TmpfsMask{Dir: "/home/u", Visible: []string{"/home/u/.config/git", "/home/u/src"}, Links: []paths.Link{{Path: "/home/u/s", Target: "src"}}}
)

func TestFilterUnrequestedDropsSrtDefaults(t *testing.T) {
	spec := &policy.Spec{HomeMasks: []visibility.TmpfsMask{home}, Unrestricted: []string{"/own"}}
	spec.Filesystem.Literal.AllowWrite = []string{"/w"}
	kept := []wrap.Mount{root, makeBind(wrap.Bind, "/w"), makeFileMask("/home/u/src/.env")}
	dropped := []wrap.Mount{makeBind(wrap.Bind, "/tmp/claude"), makeFileMask("/home/u/.netrc"), makeFileMask("/own/key"), makeBind(wrap.ReadOnly, "/run/srtkit/a")}
	assert.Equal(t, kept, filterUnrequested(append(kept[:3:3], dropped...), spec, "/run/srtkit"))
}

func TestSplitMountsGivesMounterOnlyLeafMasks(t *testing.T) {
	for name, c := range map[string]struct {
		mounts, forBwrap []wrap.Mount
		forMounter       []mounter.Step
	}{
		"leaf masks": {
			[]wrap.Mount{root, makeTmpfs("/a"), makeFileMask("/b")}, []wrap.Mount{root},
			[]mounter.Step{{Action: mounter.MaskFile, Path: "/b"}, {Action: mounter.MaskDir, Path: "/a"}},
		},
		"a mask with an exception": {
			[]wrap.Mount{root, makeTmpfs("/a"), makeBind(wrap.Bind, "/a/b")},
			[]wrap.Mount{root, makeTmpfs("/a"), makeBind(wrap.Bind, "/a/b"), {Op: wrap.RemountReadOnly, Dest: "/a"}}, nil,
		},
		"a mask that a later mount shadows": {
			[]wrap.Mount{root, makeFileMask("/a/b"), makeBind(wrap.ReadOnly, "/a")}, []wrap.Mount{root, makeFileMask("/a/b"), makeBind(wrap.ReadOnly, "/a")}, nil,
		},
	} {
		forBwrap, forMounter := splitMounts(c.mounts, nil)
		assert.Equal(t, c.forBwrap, forBwrap, name)
		assert.Equal(t, c.forMounter, forMounter, name)
	}
}
