package protected

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/shlex"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
)

// ListGitPrograms returns the files that the configuration of the working tree at top
// has git read or run: includes, hooks, and programs that are named by a path.
func (p Project) ListGitPrograms(top string) []string {
	return p.listRunByGit(top, hostgit.ListGitDirs(top))
}

func (p Project) listRunByGit(top string, gitDirs []string) (files []string) {
	for _, home := range p.Homes {
		files = append(files, p.listReferencedFiles(top, gitDirs, hostgit.ConfigReader{Home: home, Untrusted: p.Grants})...)
	}
	return files
}

func (p Project) listReferencedFiles(top string, gitDirs []string, reader hostgit.ConfigReader) (files []string) {
	configs := append(reader.ListUserFiles(), "/etc/gitconfig")
	var hookDirs []string
	for _, dir := range gitDirs {
		configs = append(configs, filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree"))
		hookDirs = append(hookDirs, filepath.Join(dir, "hooks"))
	}
	read, settings := reader.Read(configs...)
	files = read[len(configs):]
	for _, config := range configs {
		if resolved := paths.ResolveExisting(config); resolved != config && !p.AllowGitConfig {
			files = append(files, config)
		}
	}
	for _, s := range settings {
		path := paths.ExpandUncleaned(s.Value, top, reader.Home)
		switch reference := git.GetReference(s); {
		case s.Value == os.DevNull:
		case reference == git.ProgramPath && s.Key == "init.templatedir":
			files, hookDirs = append(files, path), append(hookDirs, path+"/hooks")
		case reference == git.ProgramPath && strings.Contains(s.Value, "/"):
			files = append(files, path)
		case reference == git.HooksPath:
			hookDirs = append(hookDirs, path)
			// husky's stubs run the scripts beside their directory. A new worktree has the scripts, and no stubs.
			if filepath.Base(path) == "_" && (paths.Exists(path) || paths.IsWithin(p.Dir, top)) {
				path = filepath.Dir(filepath.Clean(path))
			}
			files = append(files, path)
		case reference == git.CommandLine:
			files = append(files, findPrograms(s.Value, top, reader.Home)...)
		}
	}
	for _, dir := range hookDirs {
		if paths.ResolveExisting(dir) != dir {
			files = append(files, dir)
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				files = append(files, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return files
}

var (
	commandSeparator = lazy.Regexp(`[;&|(){}\n` + "`]+")
	// commandPrefix matches the words that can precede the program in a shell command.
	commandPrefix = lazy.Regexp(`^(\w+=.*|!|if|then|else|elif|do|while|until|exec|env|command|time|nice|nohup|xargs|-.*)$`)
	interpreter   = lazy.Regexp(`^(\.|source|(ba|da|z|k|fi)?sh|python[\d.]*|node|deno|bun|tsx|npx|ruby|perl|php|lua|awk|sed|java|uv|go|pwsh)$`)
	topCommand    = lazy.Regexp("\\$\\(git rev-parse --show-toplevel\\)|`git rev-parse --show-toplevel`|\\$\\{?PWD\\b\\}?")
	homeVariable  = lazy.Regexp(`\$\{?HOME\b\}?`)
)

// findPrograms returns the programs that a shell command line names by a path, and the scripts that it gives to interpreters.
func findPrograms(line, top, home string) (files []string) {
	line = homeVariable().ReplaceAllLiteralString(topCommand().ReplaceAllLiteralString(line, "."), "~")
	for _, command := range commandSeparator().Split(line, -1) {
		words, err := shlex.Split(strings.TrimPrefix(command, "!"))
		if err != nil { // the separator was inside quotes
			words = strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(command))
		}
		for len(words) > 0 && commandPrefix().MatchString(words[0]) {
			words = words[1:]
		}
		for i, word := range words {
			path := paths.ExpandUncleaned(word, top, home)
			info, err := os.Stat(path)
			isFile, isScript := err == nil && info.Mode().IsRegular(), i > 0 && interpreter().MatchString(filepath.Base(words[0]))
			switch {
			case isScript && words[i-1] == "-c":
				files = append(files, findPrograms(word, top, home)...)
			case i == 0 && strings.Contains(word, "/") && !strings.Contains(word, "$"),
				isFile && (isScript || i == 1),
				isScript && err != nil && scriptName().MatchString(word):
				files = append(files, path)
			}
		}
	}
	return files
}

var scriptName = lazy.Regexp(`^[\w./~][\w./-]*\.(sh|bash|py|[cm]?[jt]s|rb|pl|php|lua|awk|jar)$`)
