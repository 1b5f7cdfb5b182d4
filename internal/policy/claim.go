package policy

import (
	"os"
	"path/filepath"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// A Claim is a directory in the project that commands may populate, unless the host has populated it and so trusts it.
type Claim struct {
	Dir    string
	Marker string            // the name of the file that records that a sandbox populated Dir
	Files  map[string]string // more files to create in Dir, with their content
}

func (c *compiler) applyClaims() {
	for _, claim := range c.config.Claims {
		entries, err := os.ReadDir(claim.Dir)
		unused := os.IsNotExist(err) || err == nil && len(entries) == 0
		if hasNoSymlinks(claim.Dir) && (unused || paths.Exists(filepath.Join(claim.Dir, claim.Marker))) && !paths.IsWithinAny(claim.Dir, c.Writable) {
			c.addWriteRoot(claim.Dir)
			c.Claims = append(c.Claims, claim)
		}
	}
}

// WriteMarker creates the marker in claim.Dir if it is not empty. Call it after the sandbox's commands have exited.
func (claim Claim) WriteMarker() {
	if entries, _ := os.ReadDir(claim.Dir); len(entries) == 0 || !hasNoSymlinks(claim.Dir) {
		return
	}
	root, err := os.OpenRoot(claim.Dir) // the command may have left links
	if err != nil {
		return
	}
	defer root.Close()
	add := func(name, content string) {
		if f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			_, _ = f.WriteString(content) // without the marker, the directory only counts as the host's
			_ = f.Close()
		}
	}
	add(claim.Marker, "")
	for name, content := range claim.Files {
		add(name, content)
	}
}
