package branch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// dependencyNames are where package managers install. Other ignored files, such
// as .env and build output, stay out of a checkout.
var dependencyNames = []string{
	"node_modules", "bower_components", "jspm_packages", ".pnp.cjs", ".pnp.loader.mjs", ".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz",
	"vendor", "vendor/bundle", "deps", "Pods", "__pypackages__",
}

func isVirtualEnv(dir string) bool { return paths.Exists(filepath.Join(dir, "pyvenv.cfg")) }

// listDependencies returns the ignored paths in the repository that hold installed packages.
func (c *Checkout) listDependencies(ctx context.Context) (found []string, err error) {
	out, err := c.repo.Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for _, entry := range splitNUL(out) {
		entry = strings.TrimSuffix(entry, "/")
		if path.Base(entry) == "pyvenv.cfg" { // an environment may be ignored by a file of its own
			entry = path.Dir(entry)
		}
		isNamed := slices.ContainsFunc(dependencyNames, func(name string) bool { return strings.HasSuffix("/"+entry, "/"+name) })
		isListed := slices.ContainsFunc(found, func(dir string) bool { return strings.HasPrefix(entry+"/", dir+"/") })
		if !isListed && (isNamed || path.Base(entry) == ".yarn" || isVirtualEnv(filepath.Join(c.repo.Top, entry))) {
			found = append(found, entry)
		}
	}
	return found, err
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")

// copyDependencies gives the checkout its own copy of each. Through a link, a
// workspace's packages would be the original's, and nothing could be installed.
func (c *Checkout) copyDependencies(ctx context.Context) error {
	names, err := c.listDependencies(ctx)
	if err != nil || names == nil {
		return err
	}
	tree, err := newCopier(c.repo.Top, c.Root)
	if err != nil {
		return err
	}
	defer tree.close()
	var patterns string
	for _, name := range names {
		// The branch may track it, or lack the directory that it belongs to.
		_, taken := tree.to.Lstat(name)
		parent, err := tree.to.Lstat(path.Dir(name))
		if !os.IsNotExist(taken) || err != nil || !parent.IsDir() {
			continue
		}
		if err := tree.copyTree(ctx, name); err != nil {
			return fmt.Errorf("cannot copy %s to the checkout: %w", name, err)
		}
		c.record.Copied = append(c.record.Copied, name)
		patterns += "\n/" + patternEscaper.Replace(name) + "\n"
	}
	// The branch's own .gitignore may not name them.
	const exclude = ".git/info/exclude"
	earlier, _ := tree.to.ReadFile(exclude)
	return errors.Join(tree.to.MkdirAll(path.Dir(exclude), 0o777), tree.to.WriteFile(exclude, append(earlier, patterns...), 0o666))
}
