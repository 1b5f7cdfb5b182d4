package preset

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// The user's configuration of each toolchain is hidden, because it may hold
// tokens. Presets pass on the rest of it, since it steers the toolchain.

// readText returns a regular file as UTF-8 with plain line ends, or "" if there is none to read.
func readText(path string) string {
	const maxSize = 16 << 20
	data, _ := privatefd.ReadRegular(path, maxSize)
	text, _ := jsonfile.Decode(data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

// getHomePath returns name in the home directory, unless the caller's variable holds an absolute path.
func (p project) getHomePath(variable, name string) string {
	if path := os.Getenv(variable); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.home, name)
}

// allowRead grants read access to path, and reports whether it did. An allowRead entry
// overrides denyRead, so a path that the settings hide is not granted.
func (p project) allowRead(g *Grant, path string) bool {
	fs := p.Settings.Filesystem
	hides := func(entry string) bool {
		hidden := paths.Expand(strings.TrimSuffix(entry, "/**"), p.Dir, p.home)
		return paths.IsWithin(path, hidden) || paths.IsWithin(paths.ResolveExisting(path), paths.ResolveExisting(hidden))
	}
	if !filepath.IsAbs(path) || !paths.Exists(path) {
		return false
	}
	if slices.ContainsFunc(slices.Concat(fs.DenyRead, fs.Literal.DenyRead), hides) {
		return false
	}
	g.AllowRead = append(g.AllowRead, path)
	return true
}

// isExplicitlyReadable reports whether the settings name the file at path, and so give commands its tokens.
func (p project) isExplicitlyReadable(path string) bool {
	fs := p.Settings.Filesystem
	entries := slices.Concat(fs.AllowRead, fs.Literal.AllowRead)
	for _, file := range p.Settings.Credentials.Files {
		if file.Mode == "mask" {
			entries = append(entries, file.Path)
		}
	}
	return slices.ContainsFunc(entries, func(entry string) bool { return paths.Expand(entry, p.Dir, p.home) == path })
}

// isOffline reports whether commands can reach no host at all.
func (p project) isOffline() bool {
	n := p.Settings.Network
	return len(n.AllowedDomains)+len(n.AllowRead)+len(n.AllowWrite)+len(n.AllowLocalPorts) == 0 && n.Default != "allow" && !p.asks
}

// keyInLine matches each key on a line of an INI or YAML file, or of Yarn 1's "key value" format.
var keyInLine = lazy.Regexp(`^\s*"?([^\s"=]+)"?[ =]|([\w.-]+)"?\s*[:=]`)

// filterIndented returns an INI or YAML file without its comments, and without
// each setting that is not passed on, whose value may continue on more indented lines.
func filterIndented(text string) string {
	var kept strings.Builder
	droppedIndent := math.MaxInt
	for line := range strings.Lines(text) {
		line = strings.TrimRight(trailingComment().ReplaceAllString(redact.RegistryURLs(line), ""), " \t\n")
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if line == "" || indent > droppedIndent {
			continue
		}
		droppedIndent = math.MaxInt
		withoutURLs := webURL().ReplaceAllString(line, "url/")
		for _, m := range keyInLine().FindAllStringSubmatchIndex(withoutURLs, -1) {
			name := strings.TrimRight(withoutURLs[max(m[2], m[4]):max(m[3], m[5])], ":")
			if !isPassedOn(name, withoutURLs[m[1]:]) {
				droppedIndent = indent
			}
		}
		if droppedIndent != indent {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

var trailingComment = lazy.Regexp(`(^|\s)[#;].*`)

// tomlTable is a decoded TOML document, or a table in one.
type tomlTable = map[string]any

// filterTOML returns a TOML document without the settings that are not passed on. Of a table
// called env, it keeps only the variables that match envPatterns, since any other may be a secret.
func filterTOML(text string, envPatterns []string) (string, error) {
	var document tomlTable
	if err := toml.Unmarshal([]byte(text), &document); err != nil {
		return "", err
	}
	var filter func(table tomlTable)
	filter = func(table tomlTable) {
		for key, value := range table {
			switch value := value.(type) {
			case tomlTable:
				filter(value)
			case []any:
				for _, element := range value {
					if inner, isTable := element.(tomlTable); isTable {
						filter(inner)
					}
				}
			}
			if !isPassedOn(key, "") {
				delete(table, key)
			}
		}
	}
	filter(document)
	env, _ := document["env"].(tomlTable)
	maps.DeleteFunc(env, func(name string, _ any) bool { return !environ.Matches(envPatterns, name) })
	kept, err := toml.Marshal(document)
	return redact.RegistryURLs(string(kept)), err
}

// caSetting matches a setting or variable that names a file of CA certificates.
var caSetting = lazy.Regexp(`(?im)(?:cafile|ca_?file_?path|cainfo|^\s*cert)"?\s*[=: ]\s*["']?([~/][^"'\n]*)`)

// allowCAFiles grants read access to the CA certificates that the grant's configuration names.
func (p project) allowCAFiles(g *Grant) {
	for _, text := range g.listTexts() {
		for _, m := range caSetting().FindAllStringSubmatch(text, -1) {
			if file := paths.Expand(m[1], p.Dir, p.home); paths.IsWithin(file, p.home) && policy.IsCertificateFile(file) {
				p.allowRead(g, file)
			}
		}
	}
}

// redactInPlace shows the user's file at path with filter applied, for a tool that has no variable to name another.
func (p project) redactInPlace(g *Grant, path string, filter func(string) string) {
	if text := readText(path); text != "" && !p.isExplicitlyReadable(path) {
		g.Redacted = append(g.Redacted, policy.RedactedFile{Path: paths.ResolveExisting(path), Content: filter(text)})
	}
}
