package visibility

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

var home = TmpfsMask{Dir: "/home/u", Visible: []string{"/home/u/.config/git", "/home/u/src"}, Links: []paths.Link{{Path: "/home/u/s", Target: "src"}}}

func makeBind(op wrap.Op, path string) wrap.Mount {
	return wrap.Mount{Op: op, Source: path, Dest: path}
}

func TestViewOfMounts(t *testing.T) {
	view := NewView([]wrap.Mount{
		makeBind(wrap.ReadOnly, "/"), makeBind(wrap.Bind, "/w"), {Op: wrap.Tmpfs, Dest: "/w/h"}, makeBind(wrap.ReadOnly, "/w/h/open"),
		{Op: wrap.ReadOnly, Source: "/dev/null", Dest: "/home/u/src/.env", Substitute: wrap.Unreadable},
		{Op: wrap.ReadOnly, Source: "/copy", Dest: "/w/token", Substitute: wrap.Mask}, {Op: wrap.Dev, Dest: "/dev"},
	}, home)
	for path, expected := range map[string]Kind{
		"/etc/passwd": ReadOnly, "/w/a": Writable, "/w/h": Hidden, "/w/h/a": Hidden, "/w/h/open/a": ReadOnly, "/w/token": Replaced, "/dev/null": Private,
		"/home/u": Hidden, "/home/u/.config/other": Hidden, "/home/u/.config/git/config": ReadOnly, "/home/u/src/.env": Hidden, "/home/user/.a": ReadOnly,
	} {
		assert.Equal(t, expected, view.GetKind(path), path)
	}
	assert.True(t, view.ContainsMount("/home/u/src"))
	assert.False(t, view.ContainsMount("/home/u/src/a"))
}

func TestViewOfRules(t *testing.T) {
	view := NewViewOfRules([]string{"/a/b/c", "/a", "/tie", "/own/key"}, []string{"/a/b", "/tie"}, []string{"/own"}, []TmpfsMask{home})
	for path, expected := range map[string]string{
		"/other": "", "/a/b/file": "", "/tie": "", "/own/key": "", "/home/u": "", "/home/u/src/file": "",
		"/a": "hides /a;", "/a/file": "which lies in /a;", "/a/b/c/file": "which lies in /a/b/c;", "/home/u/.token": "which lies in /home/u;",
	} {
		if err := view.CheckVisible(path); expected == "" {
			assert.NoError(t, err, path)
		} else {
			assert.ErrorContains(t, err, expected, path)
		}
	}
}
