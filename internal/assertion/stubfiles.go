package assertion

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/srtkit/srtkit/internal/assertion/stub"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/intercept"
)

// originalPrefix renames a replaced program. It stays in its directory, since many programs find their files from there.
const originalPrefix = ".srttest-original-"

// defaultPath is where shells and execvp search if PATH is not set.
var defaultPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

var lastStubID atomic.Uint32

// A stubLocation is one directory entry that a stub replaces or adds.
type stubLocation struct {
	id       uint32
	path     string // only its last element may be a symlink
	original string // the path of the replaced program in the sandbox, or ""

	// A location in the box is a real file, and has no overlay.
	overlay    intercept.Overlay
	executable string // the stub executable on the host
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// listStubPaths returns the paths by which a command can start the program called name. The caller must hold b.mu.
func (b *Box) listStubPaths(name string) (found []string) {
	add := func(path string) {
		path = filepath.Join(paths.ResolveExisting(filepath.Dir(path)), filepath.Base(path))
		if !slices.Contains(found, path) {
			found = append(found, path)
		}
	}
	if strings.Contains(name, "/") {
		add(paths.Expand(name, b.Dir, b.Home))
		return found
	}
	for _, dir := range slices.Concat(b.listSearchDirs(), filepath.SplitList(os.Getenv("PATH")), defaultPath) {
		if filepath.IsAbs(dir) && isExecutable(filepath.Join(dir, name)) {
			add(filepath.Join(dir, name))
		}
	}
	add("/usr/bin/" + name) // Every default PATH has this directory.
	return found
}

// installStub creates the executables of s, with its overlays' layers in dir. The caller must hold b.mu.
func (b *Box) installStub(s *commandStub, dir string) error {
	root, err := os.OpenRoot(b.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	err = os.Mkdir(dir, 0o755)
	if err != nil {
		return err
	}
	for i, path := range b.listStubPaths(s.name) {
		if slices.ContainsFunc(b.fixtures, func(f *Fixture) bool { return f.stub != nil && slices.Contains(f.stub.listPaths(), path) }) {
			return fmt.Errorf("the box already has a stub at %s", path)
		}
		if paths.IsDir(path) {
			return fmt.Errorf("%s is a directory", path)
		}
		location := &stubLocation{id: lastStubID.Add(1), path: path, executable: path}
		if paths.Exists(path) {
			location.original = filepath.Join(filepath.Dir(path), originalPrefix+filepath.Base(path))
		}
		if !paths.IsWithin(path, b.Root) {
			err = location.prepareLayer(filepath.Join(dir, strconv.Itoa(i)))
		} else if location.original != "" {
			err = root.Rename(b.getRelativePath(path), b.getRelativePath(location.original))
		}
		if err != nil {
			return err
		}
		s.locations = append(s.locations, location)
		err = writeExecutable(root, b.getRelativePath(location.executable), stub.BuildExecutable(location.id))
		if err != nil {
			return err
		}
	}
	return nil
}

// prepareLayer creates the directory layer, with the entry for l.original, and sets l.overlay and l.executable.
func (l *stubLocation) prepareLayer(layer string) error {
	dir, name := filepath.Split(l.path)
	for !paths.IsDir(dir) {
		dir = filepath.Dir(filepath.Clean(dir))
	}
	dir = filepath.Clean(dir)
	l.overlay = intercept.Overlay{Dir: dir, Layers: []string{layer}}
	l.executable = filepath.Join(layer, paths.TrimDir(l.path, dir))
	err := os.Mkdir(layer, 0o755)
	if err != nil || l.original == "" {
		return err
	}
	target, err := os.Readlink(l.path)
	if err == nil {
		return os.Symlink(target, filepath.Join(layer, originalPrefix+name))
	}
	l.overlay.Originals = map[string]string{originalPrefix + name: name}
	return os.WriteFile(filepath.Join(layer, originalPrefix+name), nil, 0o644)
}

func writeExecutable(root *os.Root, path string, content []byte) error {
	// A child that is forked meanwhile would hold the file open, and make execve fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(root.MkdirAll(filepath.Dir(path), 0o755), root.WriteFile(path, content, 0o755))
}

// restoreBoxFiles removes the executables of s that are in the box's own directories, and restores the programs that they replaced.
func (s *commandStub) restoreBoxFiles(b *Box) error {
	root, err := os.OpenRoot(b.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, location := range s.locations {
		path := b.getRelativePath(location.path)
		switch {
		case location.executable != location.path:
		case location.original != "":
			err = root.Rename(b.getRelativePath(location.original), path)
		default:
			err = root.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A command may have removed the file.
			return err
		}
	}
	return nil
}

func (s *commandStub) listPaths() (found []string) {
	for _, location := range s.locations {
		found = append(found, location.path)
	}
	return found
}

// addRules adds the overlays of s to rules, and has its name start it although the host lacks the program.
func (s *commandStub) addRules(rules *intercept.Rules) {
	rules.HasStubs = true
	if rules.Programs == nil {
		rules.Programs = map[string]string{}
	}
	if !strings.Contains(s.name, "/") || filepath.IsAbs(s.name) {
		rules.Programs[s.name] = s.locations[0].executable
	}
	for _, location := range s.locations {
		rules.Programs[location.path] = location.executable
		if location.overlay.Dir == "" {
			continue
		}
		index, exists := slices.BinarySearchFunc(rules.Overlays, location.overlay.Dir, func(o intercept.Overlay, dir string) int { return strings.Compare(o.Dir, dir) })
		if !exists {
			rules.Overlays = slices.Insert(rules.Overlays, index, intercept.Overlay{Dir: location.overlay.Dir, Originals: map[string]string{}})
		}
		merged := &rules.Overlays[index]
		merged.Layers = append(merged.Layers, location.overlay.Layers...)
		maps.Copy(merged.Originals, location.overlay.Originals)
	}
}
