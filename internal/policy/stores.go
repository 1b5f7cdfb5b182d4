package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// CredentialStores are the paths under a home directory that stay unreadable, even where the
// home is exposed, unless allowRead names them. A whole directory is listed if its program
// replaces the file, since that would detach a mask on the file.
var CredentialStores = []string{
	".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".pgpass", ".vault-token",
	".aws", ".azure", ".kube", ".docker", ".claude", ".codex",
	".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".terraform.d/credentials.tfrc.json", ".local/share/keyrings", "Library/Keychains",
	".config/gh", ".config/hub", ".config/glab-cli", ".config/gcloud", ".config/git/credentials",
}

func listStores(homes []string) (stores []string) {
	config := os.Getenv("XDG_CONFIG_HOME")
	for _, store := range CredentialStores {
		for _, home := range homes {
			stores = append(stores, filepath.Join(home, store))
		}
		if rest, ok := strings.CutPrefix(store, ".config/"); ok && filepath.IsAbs(config) {
			stores = append(stores, filepath.Join(config, rest))
		}
	}
	// A named home holds logins. If the directory is missing, hiding it would cost every sandbox a check of each open.
	if named := host.GetNamedHomesDir(""); paths.Exists(named) {
		stores = append(stores, named)
	}
	slices.Sort(stores)
	return slices.Compact(stores)
}

// hideStores masks each store, and the targets of its symlinks, unless a home mask already hides them.
func (c *compiler) hideStores(stores []string) {
	var r paths.Resolver
	for _, store := range stores {
		if c.isMaskedAndAbsent(store) {
			c.Stores = append(c.Stores, store)
			continue
		}
		resolved, _ := r.Resolve(store)
		if slices.Contains(c.readable.paths, store) || slices.Contains(c.readable.paths, resolved) {
			continue
		}
		for _, path := range append(c.listSymlinkTargets(resolved), resolved) {
			c.Stores = append(c.Stores, path)
			switch {
			case c.masks.IsMasked(path):
			case placeholder.IsOccupied(path) || c.OS == "darwin":
				c.out.DenyRead = append(c.out.DenyRead, path)
			default:
				c.MissingHidden = append(c.MissingHidden, path)
			}
		}
	}
}

// isMaskedAndAbsent uses the cached listing of the home directory, which avoids a stat of most stores.
func (c *compiler) isMaskedAndAbsent(store string) bool {
	return c.masks.IsMasked(store) && slices.ContainsFunc(c.HomeMasks, func(v visibility.TmpfsMask) bool {
		first, _, _ := strings.Cut(paths.TrimDir(store, v.Dir), "/")
		return paths.IsWithin(store, v.Dir) && !c.disk.Has(v.Dir, first)
	})
}

// listSymlinkTargets returns the files outside store that its symlinks point to, as with a dotfile manager.
// Executables and directories are skipped: stores link to plug-ins and projects too.
func (c *compiler) listSymlinkTargets(store string) (targets []string) {
	entries, _ := c.disk.List(store)
	for _, entry := range entries {
		link := filepath.Join(store, entry.Name())
		if entry.Type() != fs.ModeSymlink || slices.Contains(c.readable.paths, link) {
			continue
		}
		target := paths.ResolveExisting(link)
		if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0 && !paths.IsWithin(target, store) {
			targets = append(targets, target)
		}
	}
	return targets
}
