package settingslint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// checkPathEntries finds the entries that do nothing. Each gets one finding at most.
func (c *checker) checkPathEntries() {
	reported := map[string]bool{}
	for _, issue := range c.issues {
		reported[issue.Pointer] = true
	}
	granted, hidden := c.getResolvedPaths("allowWrite"), c.getResolvedPaths("denyRead")
	for _, key := range []string{"denyRead", "allowRead", "allowWrite", "denyWrite"} {
		list := c.getRules(key)
		for _, e := range list {
			path := c.getPath(e)
			switch {
			case key == "allowRead" && !reported[e.getPointer()] && c.reopensCredentials(path, hidden):
				c.reportEntry(lint.Weaker, e, "makes credentials readable; remove it, or mask them with credentials.files")
			case reported[e.getPointer()] || c.checkForeignPath(e, list) || c.OS != "linux":
			case path == "":
				c.checkPattern(key, e)
			case !c.OnThisHost:
			case key == "allowWrite":
				c.checkIneffectiveGrant(e, path, granted)
			case key == "denyRead":
				c.checkMissingDenyRead(e, path, granted, hidden)
			}
		}
	}
	for i, file := range c.Credentials.Files {
		if c.OS == "linux" && file.Mode == "deny" {
			c.checkPattern("denyRead", entry{list: "/credentials/files", index: i, text: file.Path})
		}
	}
}

// publicInStore matches the paths in a credential store, relative to the home directory, that hold no secret.
var publicInStore = lazy.Regexp(`^\.ssh/(config|known_hosts|allowed_signers|.*\.pub)$|^\.aws/config$|^\.docker/cli-plugins|^\.(claude|codex)/(plugins|skills|agents|commands|prompts|[A-Z]+\.md)(/|$)`)

// reopensCredentials reports whether path is in a credential store that would otherwise be hidden.
func (c *checker) reopensCredentials(path string, hidden []string) bool {
	inHome, err := filepath.Rel(c.Home, path)
	if err != nil || publicInStore().MatchString(inHome) || c.Runner != Srtkit && !paths.IsWithinAny(paths.ResolveExisting(path), hidden) {
		return false
	}
	return slices.ContainsFunc(policy.CredentialStores, func(store string) bool { return paths.IsWithin(path, filepath.Join(c.Home, store)) })
}

// counterparts pairs the directories of one system with those of the other.
var counterparts = map[string][][2]string{
	"linux": {
		{"/Users", "/home"}, {"/private/tmp", "/tmp"}, {"/private/var/folders", "/tmp"}, {"/var/folders", "/tmp"},
		{"/private/etc", "/etc"}, {"/private/var", "/var"}, {"/Volumes", "/mnt"}, {"/opt/homebrew", "/usr/local"},
	},
	"darwin": {{"/home", "/Users"}},
}

var (
	systemNames = map[string]string{"linux": "Linux", "darwin": "macOS"}
	windowsPath = lazy.Regexp(`^([A-Za-z]:[\\/]|[~.]\\)`)
)

// checkForeignPath reports whether e is meant for another system. That is a finding
// unless the list serves both.
func (c *checker) checkForeignPath(e entry, list []entry) bool {
	if windowsPath().MatchString(e.text) {
		c.reportEntry(lint.Platform, e, "is a Windows path, and matches nothing on %s; write it with / and start it with /, ~ or .", systemNames[c.OS])
		return true
	}
	for _, pair := range counterparts[c.OS] {
		if !paths.IsWithin(e.text, pair[0]) || paths.IsWithin(c.Home, pair[0]) && c.OnThisHost || c.OnThisHost && paths.Exists(e.text) {
			continue
		}
		if !slices.ContainsFunc(list, func(other entry) bool { return paths.IsWithin(other.text, pair[1]) }) {
			c.reportEntry(lint.Platform, e, "is another system's path, and does nothing on %s; add %q, or use ~ for the home directory",
				systemNames[c.OS], pair[1]+strings.TrimPrefix(e.text, pair[0]))
		}
		return true
	}
	return false
}

// checkPattern checks a glob entry on Linux, where bubblewrap mounts only concrete paths.
func (c *checker) checkPattern(key string, e entry) {
	if e.literal || !settingsfile.IsGlob(e.text) {
		return
	}
	above := filepath.Dir(e.text[:strings.IndexAny(e.text, "*?[]")+1])
	switch {
	case key == "allowWrite":
		c.reportEntry(lint.Glob, e, "is a pattern, which srt skips on Linux, so it grants nothing; name each path, or a directory such as %q", above)
	case key == "denyWrite" && c.Runner != Srtkit:
		c.reportEntry(lint.Glob, e, "is a pattern, which srt skips on Linux, so it protects nothing; name each file or directory%s", c.getSrtrunAdvice(", or run under srtrun, which enforces it"))
	case key != "denyWrite" && above == "/":
		c.reportEntry(lint.Glob, e, "has no directory to start from, so srt skips it on Linux; start it with one, as in %q", "~"+e.text)
	}
}

func (c *checker) checkIneffectiveGrant(e entry, path string, granted []string) {
	resolved := paths.ResolveExisting(path)
	covered := slices.ContainsFunc(granted, func(root string) bool {
		return root != resolved && paths.IsWithin(resolved, root) && paths.Exists(root)
	})
	_, err := os.Stat(path)
	switch {
	case covered || path == "/tmp/claude": // srt grants that one itself
	case os.IsNotExist(err):
		// srtkit makes a missing directory, and lets the command make a missing file.
		isGranted := c.Runner == Srtkit && policy.ClassifyMissing(e.text, path) != policy.OtherMachine
		if !isGranted && !c.existsBesideFile(e) {
			c.reportEntry(lint.Missing, e, "does not exist, so on Linux it grants nothing; create it first, or allow the directory that holds it")
		}
	case err == nil && !paths.IsWithin(resolved, path) && countOccurrences(granted, resolved) == 1:
		c.reportEntry(lint.Missing, e, "leads through a symbolic link, so srt grants nothing; write %q", resolved)
	}
}

// existsBesideFile reports whether the relative entry e exists next to the settings file, the likeliest
// working directory.
func (c *checker) existsBesideFile(e entry) bool {
	other := *c
	other.Dir = filepath.Dir(c.File)
	return !c.DirIsCertain && c.File != "" && paths.Exists(other.getPath(e))
}

func countOccurrences(list []string, s string) int {
	return len(slices.DeleteFunc(slices.Clone(list), func(other string) bool { return other != s }))
}

// checkMissingDenyRead reports a missing denyRead path, unless it looks like one that
// is listed just in case.
func (c *checker) checkMissingDenyRead(e entry, path string, granted, hidden []string) {
	inHome, _ := filepath.Rel(c.Home, path)
	if _, err := os.Lstat(path); !os.IsNotExist(err) || slices.Contains(policy.CredentialStores, inHome) || c.existsBesideFile(e) {
		return
	}
	if meant := findSimilarName(path); meant != "" {
		c.reportEntry(lint.Missing, e, "does not exist, so it hides nothing; did you mean %q, which is beside it?", meant)
		return
	}
	covered := paths.IsWithinAny(c.resolvePath(filepath.Dir(path)), hidden)
	dotted := slices.ContainsFunc(strings.Split(e.text, "/"), func(name string) bool { return strings.HasPrefix(name, ".") && strings.Trim(name, ".") != "" })
	expected := isRelative(e.text) || paths.IsWithinAny(c.resolvePath(path), granted) || filepath.Ext(path) != "" && paths.Exists(filepath.Dir(path))
	if c.Runner != Srtkit && expected && !dotted && !covered {
		c.reportEntry(lint.Missing, e, "does not exist, and on Linux it stays readable if it is created after the start; create it first, or deny the directory that holds it")
	}
}

// findSimilarName returns the neighbour of path whose name is one letter away.
func findSimilarName(path string) string {
	const shortest = 4
	name := strings.ToLower(filepath.Base(path))
	neighbours, _ := os.ReadDir(filepath.Dir(path)) // none, if it cannot be listed
	for _, n := range neighbours {
		if len(name) >= shortest && levenshtein.ComputeDistance(name, strings.ToLower(n.Name())) <= 1 {
			return n.Name()
		}
	}
	return ""
}
