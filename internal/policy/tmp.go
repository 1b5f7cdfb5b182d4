package policy

import (
	"fmt"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/visibility"
)

// replaceTmp sets PrivateTmp, with the paths of the host's /tmp that the sandbox still needs.
func (c *compiler) replaceTmp() error {
	if !c.config.PrivateTmp {
		return nil
	}
	tmp := paths.ResolveExisting("/tmp")
	needed := slices.Concat([]string{c.Dir, c.target.Program}, c.listHomes(c.Home), c.out.AllowRead, c.SocketPaths, host.SearchPath())
	if top := hostgit.FindTop(c.Dir); top != "" {
		needed = append(append(needed, top), hostgit.ListGitDirs(top)...)
	}
	// A grant that does not exist yet is only reachable through its parent.
	for _, root := range c.Writable {
		reachable := root
		if !paths.Exists(root) && !slices.Contains(c.MissingDirs, root) {
			reachable = paths.GetParent(root)
		}
		if reachable == tmp {
			return fmt.Errorf("the preset private-tmp hides %s, so what is written to %s would be lost; take that out of allowWrite", tmp, root)
		}
		needed = append(needed, reachable)
	}
	if c.Dir == tmp {
		return fmt.Errorf("the preset private-tmp hides %s, so that cannot be the working directory", tmp)
	}
	for i, path := range needed {
		needed[i] = paths.ResolveExisting(path)
	}
	mask := visibility.TmpfsMask{Dir: tmp}.WithVisible(needed)
	c.PrivateTmp = &mask
	return nil
}
