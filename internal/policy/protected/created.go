package protected

import "github.com/srtkit/srtkit/internal/base/paths"

// directoryTracker records which directories a sandbox has created. Protected names may be
// written in those, so that a library can be unpacked or cloned: no tool of the user's has them open yet.
type directoryTracker struct {
	created map[string]bool
	removed map[string]bool // the paths of the user's directories that have been removed or moved

	// x
	sources []string
	targets map[string]bool // whether each will count as created
}

func newDirectoryTracker() directoryTracker {
	return directoryTracker{created: map[string]bool{}, removed: map[string]bool{}, targets: map[string]bool{}}
}

func (d *directoryTracker) isCreated(dir string) bool {
	if created, isTarget := d.targets[dir]; isTarget {
		return created
	}
	return d.created[dir]
}

// AddCreatedDirectory records a directory that the sandbox has made. One that replaces a directory of the user's does not count.
func (d *directoryTracker) AddCreatedDirectory(dir string) {
	if !d.removed[dir] {
		d.created[dir] = true
	}
}

// AddRemovedDirectory records that a directory, or a link that may have stood for one, no longer has its path.
func (d *directoryTracker) AddRemovedDirectory(dir string) {
	if d.created[dir] {
		delete(d.created, dir)
	} else {
		d.removed[dir] = true
	}
}

// BeginMove makes later checks treat the directory source as if it were at target. Call it for each directory that a rename
// moves, outermost first, and then call EndMove.
func (d *directoryTracker) BeginMove(source, target string, replaces bool) {
	parentIsCreated, parentMoves := d.targets[paths.GetParent(target)]
	d.sources = append(d.sources, source)
	d.targets[target] = d.created[source] && !d.removed[target] && (!replaces || d.created[target]) && (parentIsCreated || !parentMoves)
}

// EndMove ends the authorization of a rename, and records the rename if it happened.
func (d *directoryTracker) EndMove(happened bool) {
	if happened {
		for _, source := range d.sources {
			d.AddRemovedDirectory(source)
		}
		for target, created := range d.targets {
			d.created[target] = created
		}
	}
	d.sources = nil
	clear(d.targets)
}
