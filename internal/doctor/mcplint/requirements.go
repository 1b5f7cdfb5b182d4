package mcplint

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// requirements are the grants that one server needs, as inferred from its entry. Paths are kept as the config
// writes them, so that a shared file works on other machines.
type requirements struct {
	*checker
	runconfig.Options
	line, assigned []word   // from the program that does the work, and the variables set before it
	prefix         []string // goes between "--" and the server's own words
	notes          []string
}

func (c *checker) inferRequirements(line []word) (*requirements, error) {
	n := &requirements{checker: c}
	n.line, n.assigned = unwrapCommand(line)
	f := c.detectFetcher(line)
	if f.offline {
		return nil, errOffline
	}
	n.Presets = f.presets
	for _, host := range f.hosts {
		n.allowHost(host)
	}
	n.forwardVariables()
	n.allowHostPortPairs()
	n.allowUvProject(f)
	for i, w := range n.line {
		learn := knownServers[getServerName(w)]
		if learn == nil {
			continue
		}
		if err := learn(n, n.line[i+1:]); err != nil {
			return nil, err
		}
		break
	}
	mentioned := slices.Concat(n.line, n.assigned)
	for _, v := range c.listVariables() {
		if !environ.IsForwarded(nil, v.name) && !v.isForRunner() {
			mentioned = append(mentioned, v.value)
		}
	}
	for _, w := range mentioned {
		n.allowPluginDirs(w)
		n.grantMentioned(w)
	}
	n.protectConfig()
	return n, nil
}

var errOffline = errors.New("with --offline it needs the host's package cache, and a sandbox has a cache of its own; remove --offline")

// allowUvProject grants the project of `uv run`, in which uv keeps .venv and uv.lock.
func (n *requirements) allowUvProject(f fetcher) {
	if f.program.getProgramName() != "uv" {
		return
	}
	if dir := getFlagWord(n.line, "--project", "--directory"); dir.text != "" {
		if err := n.allowWrite(dir); err != nil {
			n.addNote("uv cannot write %s, since %v", dir.text, err)
		}
	}
}

// allowPluginDirs grants the directories of a Claude Code plugin that w refers to. They are in ~/.claude, which is hidden.
func (n *requirements) allowPluginDirs(w word) {
	const root, data = "${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PLUGIN_DATA}"
	if strings.Contains(w.text, root) {
		n.Rules.AllowRead = appendNew(n.Rules.AllowRead, root)
	}
	if strings.Contains(w.text, data) {
		n.Rules.AllowWrite = appendNew(n.Rules.AllowWrite, data+"/")
	}
}

// protectConfig keeps a server from taking srtrun out of its own entry. srtrun
// protects the configs that it knows by name, and any other needs a rule.
func (n *requirements) protectConfig() {
	config := paths.ResolveExisting(n.Path)
	for _, entry := range n.Rules.AllowWrite {
		if grant := n.resolveWord(word{text: entry}); paths.IsWithin(config, grant) && !protected.IsProtectedInTree(paths.TrimDir(config, grant)) {
			n.Rules.DenyWrite = appendNew(n.Rules.DenyWrite, n.abbreviateHome(config))
		}
	}
}

func (n *requirements) addNote(format string, args ...any) {
	n.notes = append(n.notes, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (n *requirements) forwardVariables() {
	names := &n.Choices.AllowEnv.Value
	for _, v := range n.listVariables() {
		if !environ.IsForwarded(nil, v.name) && !v.isForRunner() && isPlainName(v.name) {
			*names = appendNew(*names, v.name)
		}
	}
	if file, ok := jsonedit.GetString(jsonedit.Get(n.entry, "envFile")); ok && n.client.readsEnvFile {
		n.EnvFiles = []string{file}
	}
}

// allowHost grants a host, unless srt would refuse the entry.
func (n *requirements) allowHost(host string) {
	if n.findRuleIssues(runconfig.Rules{Domains: []string{host}}) == nil {
		n.Rules.Domains = appendNew(n.Rules.Domains, host)
	}
}

// grantMentioned grants what a word mentions: the host of a URL, or the reading of a hidden path.
func (n *requirements) grantMentioned(w word) {
	for _, host := range findURLHosts(w.text) {
		n.allowHost(host)
	}
	if before, value, ok := strings.Cut(w.text, "="); ok && !strings.ContainsAny(before, "/:") {
		w.text = value
	}
	w.text = strings.TrimPrefix(w.text, "file:")
	path := n.resolveWord(w)
	isGranted := func(entry string) bool { return paths.IsWithin(path, n.resolveWord(word{text: entry})) }
	if !paths.Exists(path) || !n.isHidden(path) || slices.ContainsFunc(slices.Concat(n.Rules.AllowWrite, n.Rules.AllowRead), isGranted) {
		return
	}
	if n.overlapsCredentialStore(path) {
		n.addNote("it names %s, which holds credentials and stays hidden; if it should read them, add -allow-read", n.abbreviateHome(path))
		return
	}
	n.Rules.AllowRead = append(n.Rules.AllowRead, n.abbreviateHome(n.getPackageDir(path)))
}

// resolveWord returns the real path that a word names, or "" if that cannot be known here.
func (n *requirements) resolveWord(w word) string {
	if w.text == "~" || strings.HasPrefix(w.text, "~/") { // servers expand it, and so does srtrun
		w = word{text: n.Home + w.text[1:]}
	}
	path, known := n.resolvePath(w)
	if !known || w.text == "" {
		return ""
	}
	return paths.ResolveExisting(path)
}

func (n *requirements) abbreviateHome(path string) string {
	home := paths.ResolveExisting(n.Home)
	if !paths.IsWithin(path, home) {
		return path
	}
	return "~" + path[len(home):]
}

func (n *requirements) isHidden(path string) bool {
	return runconfig.IsHiddenByDefault(path, cmp.Or(n.getWorkingDir(), "/"))
}

func (n *requirements) overlapsCredentialStore(path string) bool {
	return slices.ContainsFunc(policy.CredentialStores, func(name string) bool {
		store := paths.ResolveExisting(filepath.Join(n.Home, name))
		return paths.Overlap(path, store)
	})
}

// getPackageDir returns the directory of the package that a script belongs to, since
// a script needs its modules. Any other path stands for itself.
func (n *requirements) getPackageDir(path string) string {
	if !slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".py"}, filepath.Ext(path)) {
		return path
	}
	if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	for dir := filepath.Dir(path); n.isHidden(dir) && !n.overlapsCredentialStore(dir); dir = filepath.Dir(dir) {
		if paths.Exists(filepath.Join(dir, "package.json")) || paths.Exists(filepath.Join(dir, "pyproject.toml")) {
			return dir
		}
	}
	return path
}

var errTooWide = errors.New("whoever can write there can have code run outside the sandbox")

// allowWrite grants a directory, unless srtdoctor would then report the grant.
func (n *requirements) allowWrite(dir word) error {
	entry := dir.text
	if path := n.resolveWord(dir); path != "" {
		asWritten, _ := n.expandVariables(dir)
		if !dir.whole || paths.Expand(asWritten, paths.ResolveExisting(n.getWorkingDir()), n.Home) != path { // srtrun grants nothing through a link
			entry = n.abbreviateHome(path)
		}
		var rules runconfig.Rules
		rules.AllowWrite = []string{path + "/"}
		isWritable := func(issue settingslint.Issue) bool { return issue.Check == lint.Writable }
		if n.overlapsCredentialStore(path) || slices.ContainsFunc(n.findRuleIssues(rules), isWritable) {
			return errTooWide
		}
		if _, err := os.Stat(path); err != nil { // the slash has srtrun make it
			entry = strings.TrimSuffix(entry, "/") + "/"
		}
		rules.AllowWrite = []string{n.abbreviateHome(path) + "/"}
		if n.findRuleIssues(rules) != nil {
			return errors.New("no rule can name it as it is written")
		}
	}
	n.Rules.AllowWrite = appendNew(n.Rules.AllowWrite, entry)
	return nil
}

// allowParentWrite grants the directory of a data file, since servers save by a rename or keep a journal next to it.
func (n *requirements) allowParentWrite(file word) error {
	slash := strings.LastIndex(file.text, "/")
	if slash < 0 && reference.MatchString(file.text) {
		return errors.New("the server's data file is named by a variable alone, so there is no directory to grant; write the directory in the config")
	}
	file.text = cmp.Or(file.text[:max(0, slash)], ".")
	if err := n.allowWrite(file); err != nil {
		return fmt.Errorf("the server needs to write the directory of its data file, and %w; move the file to a directory of its own", err)
	}
	return nil
}
