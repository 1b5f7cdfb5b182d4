package preset

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// grantPreCommit gives pre-commit a writable store, where it keeps the patch of unstaged changes, with the
// hook environments that the host has installed. Its database names those by absolute path.
func (p project) grantPreCommit(g *Grant) {
	store := p.grantCache(g) + "/pre-commit"
	g.Env = append(g.Env, "PRE_COMMIT_HOME="+store)
	hostStore := cmp.Or(os.Getenv("PRE_COMMIT_HOME"), filepath.Join(p.getHomePath("XDG_CACHE_HOME", ".cache"), "pre-commit"))
	const maxDatabaseSize = 16 << 20
	database, err := privatefd.ReadRegular(filepath.Join(hostStore, "db.db"), maxDatabaseSize)
	if err != nil {
		return
	}
	// The store also holds patches of other projects' unstaged changes, which stay hidden.
	repositories, _ := fs.Glob(os.DirFS(hostStore), "repo*")
	for _, name := range repositories {
		p.allowRead(g, filepath.Join(hostStore, name))
	}
	if g.AllowRead != nil {
		g.Files = map[string]string{"pre-commit/db.db": string(database)}
	}
}
