package mcplint

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// A syntax is a set of ways to write a variable in a config.
type syntax int

const (
	braced     syntax = 1 << iota // ${NAME} and ${NAME:-default}
	editor                        // ${env:NAME}, ${workspaceFolder} and the like
	prompted                      // ${input:name} and the like, whose values only VS Code has
	unprefixed                    // {env:NAME} and {file:path}
	bare                          // $NAME
)

var (
	reference     = regexp.MustCompile(`\$\{[^}]*\}|\{(env|file):[^}]*\}`)
	bareReference = regexp.MustCompile(`\$([A-Za-z_]\w*)`)
	// wholeBareReference excludes a $ inside a value, such as a password, where it may be literal.
	wholeBareReference = regexp.MustCompile(`^(?:[\w-]+=)?(\$[A-Z_][A-Z0-9_]*)(?:/|$)`)
	editorName         = regexp.MustCompile(`^(env:.*|workspaceFolder(Basename)?|userHome|pathSeparator|/)$`)
	promptName         = regexp.MustCompile(`^((input|config|command|workspaceFolder):[^-].*|cwd|workspaceRoot)$`)
	shellName          = regexp.MustCompile(`^[A-Za-z_]\w*(:-.*)?$`)
	variableFormats    = map[syntax]string{braced: "${NAME}", editor: "${env:NAME}", editor | prompted: "${env:NAME}", unprefixed: "{env:NAME}"}
)

// parseReference returns a reference's syntax, which is 0 if it is no client's, and what is between its braces.
func parseReference(text string) (form syntax, inner string) {
	inner = strings.TrimSuffix(text[strings.Index(text, "{")+1:], "}")
	switch {
	case text[0] != '$':
		return unprefixed, inner
	case editorName.MatchString(inner):
		return editor, inner
	case promptName.MatchString(inner):
		return prompted, inner
	case shellName.MatchString(inner):
		return braced, inner
	}
	return 0, inner
}

// expandVariables replaces the variables that the client replaces, and those that a shell
// would in a word that one reads. It reports false if one has no value here.
func (c *checker) expandVariables(w word) (text string, known bool) {
	text, forms := c.addBraces(w.text), c.client.variables
	if w.from != nil && !w.whole {
		text = os.Expand(text, func(name string) string { return "${" + name + "}" })
		forms |= braced
		if strings.HasPrefix(text, "~/") {
			text = c.Home + text[1:]
		}
	}
	builtin := map[string]string{"workspaceFolder": c.project, "CLAUDE_PROJECT_DIR": c.project, "userHome": c.Home, "/": "/", "pathSeparator": "/"}
	if c.project != "" {
		builtin["workspaceFolderBasename"] = filepath.Base(c.project)
	}
	known = true
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		form, inner := parseReference(match)
		if form&forms == 0 {
			known = known && form == 0 // checkVariables reports another client's
			return match
		}
		name, fallback, _ := strings.Cut(strings.TrimPrefix(inner, "env:"), ":-")
		value := cmp.Or(builtin[name], os.Getenv(name), fallback)
		known = known && value != ""
		return cmp.Or(value, match)
	})
	return text, known
}

// addBraces rewrites $NAME as ${NAME} if the client replaces it.
func (c *checker) addBraces(text string) string {
	if c.client.variables&bare == 0 {
		return text
	}
	return bareReference.ReplaceAllString(text, "$${$1}")
}

// checkVariables reports those that are written for another client, and so reach the server as they are.
func (c *checker) checkVariables(line []word) {
	advice := "write the value itself"
	if spelling := variableFormats[c.client.variables]; spelling != "" {
		advice += ", or " + spelling + " for a variable of the environment"
	}
	hasShell := slices.ContainsFunc(line, func(w word) bool { return w.isShell() || w.text == "-c" })
	foreign := func(w word, inShell bool) string {
		for _, match := range reference.FindAllString(w.text, -1) {
			form, name := parseReference(match)
			// Some servers replace their own variables in their arguments.
			leftToOthers := form == braced && inShell || slices.Contains(line, w) && jsonedit.Get(c.getEnv(), name) != nil
			if form != 0 && form&c.client.variables == 0 && !leftToOthers {
				return match
			}
		}
		if m := wholeBareReference.FindStringSubmatch(w.text); m != nil && !inShell && c.client.variables&bare == 0 {
			return m[1]
		}
		return ""
	}
	for _, w := range line {
		if match := foreign(w, hasShell); match != "" {
			c.reportFinding(lint.Variable, w.from, jsonedit.Fix{}, "gets %q as it is written, because %s does not replace it; %s", match, c.client.name, advice)
		}
	}
	for _, v := range c.listVariables() {
		if foreign(v.value, false) != "" {
			c.reportFinding(lint.Variable, v.value.from, jsonedit.Fix{}, "has a variable in the value of %q that %s does not replace; %s", v.name, c.client.name, advice)
		}
	}
}

// getWorkingDir returns the directory in which the server starts, or "".
func (c *checker) getWorkingDir() string {
	cwd, _ := jsonedit.GetString(jsonedit.Get(c.entry, "cwd"))
	if !c.client.readsCwd {
		cwd = ""
	}
	dir, _ := c.resolveFrom(c.project, word{text: cwd})
	return dir
}

// resolvePath returns the absolute path that the server's process would open.
func (c *checker) resolvePath(w word) (path string, known bool) {
	return c.resolveFrom(c.getWorkingDir(), w)
}

func (c *checker) resolveFrom(dir string, w word) (path string, known bool) {
	text, known := c.expandVariables(w)
	switch {
	case known && filepath.IsAbs(text):
		return filepath.Clean(text), true
	case known && dir != "":
		return filepath.Join(dir, text), true
	}
	return "", false
}
