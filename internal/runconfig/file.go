package runconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// RepoFile is the name of a repository's configuration.
const RepoFile = ".srtkit.json"

// A repoConfig is a repository's file, whether or not the user trusts it.
type repoConfig struct {
	Choices
	path         string            // "" if there is none
	content      map[string][]byte // of the file and those that it names, by path
	missingPaths []string          // where a file would have been found first
}

// findRepoDirectory returns the nearest directory from dir up to top that has a RepoFile, or "".
// A command can create a .git, so the search goes on above top for a file that the user has trusted.
func findRepoDirectory(dir, top string) (found string, vacant []string, err error) {
	var stored record
	repositoryCount := 0 // of the vacant paths that are at or below top
	for isAboveTop := false; ; dir = filepath.Dir(dir) {
		file := filepath.Join(dir, RepoFile)
		isPresent := placeholder.IsOccupied(file)
		if isPresent && isAboveTop && stored.Trusted == nil {
			stored, err = readRecord()
		}
		if err != nil || isPresent && (!isAboveTop || stored.Trusted[file] != nil) {
			return dir, vacant, err
		}
		vacant = append(vacant, file)
		if !isAboveTop {
			repositoryCount++
		}
		if top == "" || dir == filepath.Dir(dir) {
			return "", vacant[:repositoryCount], nil
		}
		isAboveTop = isAboveTop || dir == top
	}
}

// readRepoConfig reads the file that applies in dir.
func readRepoConfig(dir string) (r repoConfig, err error) {
	top := hostgit.FindTop(dir)
	dir, r.missingPaths, err = findRepoDirectory(dir, top)
	if err != nil || dir == "" {
		return r, err
	}
	r.path, r.content = filepath.Join(dir, RepoFile), map[string][]byte{}
	if paths.ResolveExisting(r.path) != r.path {
		return r, fmt.Errorf("%s is a symbolic link, which a sandboxed command could remove; make it a file", r.path)
	}
	r.content[r.path], err = readRegular(r.path)
	if err != nil {
		return r, err
	}
	r.Choices, err = parseConfigFile(r.path, r.content[r.path])
	if err != nil {
		return r, err
	}
	named := []string{r.Settings.Value}
	if cli := r.CLIPath.Value; paths.IsWithin(cli, dir) || top != "" && paths.IsWithin(cli, top) {
		named = append(named, cli) // it is in the repository, so a pull could change it
	}
	for _, file := range named {
		if file == "" {
			continue
		}
		r.content[file], err = readRegular(file)
		if err != nil {
			return r, fmt.Errorf("%s: %w", r.path, err)
		}
	}
	return r, nil
}

// readRegular refuses a pipe or a device, on which a clone could make srtrun wait for ever.
func readRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := jsonfile.ReadBytes(path)
	if len(data) > jsonfile.MaxSize {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	return data, err
}

// isAbsent allows for a placeholder where the directory would be.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func readUserConfig() (Choices, error) {
	data, err := readRegular(GetUserFile())
	if isAbsent(err) {
		return Choices{}, nil
	} else if err != nil {
		return Choices{}, err
	}
	return parseConfigFile(GetUserFile(), data)
}

// parseConfigFile reads a configuration file. Its paths are relative to its directory.
func parseConfigFile(path string, data []byte) (c Choices, err error) {
	file, err := jsonfile.Parse(path, data)
	if err != nil {
		return c, err
	}
	object, ok := file.Root.Value.(*hujson.Object)
	if !ok {
		return c, &jsonfile.Error{Position: file.GetPosition(file.Root.StartOffset), Message: `the file takes an object, such as {"settings": "srt-settings.json"}`}
	}
	seen := map[string]bool{}
	for _, member := range object.Members {
		key, _ := jsonedit.GetString(&member.Name)
		problem := "is given twice"
		if !seen[key] || schema.IsNote(key) {
			problem = c.setKey(key, member.Value, path)
		}
		seen[key] = true
		if problem != "" {
			return Choices{}, &jsonfile.Error{Position: file.GetPosition(member.Name.StartOffset), Message: fmt.Sprintf("%.80q %s", key, problem)}
		}
	}
	return c, nil
}

// setKey returns what is wrong with a key or its value, or "".
func (c *Choices) setKey(key string, v hujson.Value, source string) (problem string) {
	switch key {
	case "settings":
		c.Settings, problem = parsePathChoice(v, source)
	case "cliPath":
		c.CLIPath, problem = parsePathChoice(v, source)
		if name, _ := jsonedit.GetString(&v); !strings.Contains(name, "/") {
			c.CLIPath.Value = name // it is on PATH
		}
	case "debug":
		kind := v.Value.Kind()
		if kind != 't' && kind != 'f' {
			return "takes true or false"
		}
		c.Debug = Choice[bool]{kind == 't', source}
	case "allowEnv":
		names, ok := parseNameList[string](v)
		if !ok {
			return `takes a list of names without values, such as ["CI", "AWS_*"]`
		}
		c.AllowEnv = Choice[[]string]{names, source}
	case "presets":
		names, ok := parseNameList[settings.Preset](v)
		if !ok {
			return `takes a list of names, such as ["go", "git"]`
		}
		for _, name := range names {
			if !slices.Contains(preset.ListNames(), name) {
				return fmt.Sprintf("has %.80q, which is no preset; choose from %q", name, preset.ListNames())
			}
		}
		c.Presets = Choice[[]settings.Preset]{names, source}
	default:
		if !schema.IsNote(key) {
			return `is not a key of this file, which takes cliPath, settings, presets, debug and allowEnv; the policy goes in the file that "settings" names`
		}
	}
	return problem
}

func parsePathChoice(v hujson.Value, source string) (choice Choice[string], problem string) {
	path, ok := jsonedit.GetString(&v)
	switch {
	case !ok:
		return choice, "takes a path, as a string"
	case strings.TrimSpace(path) == "":
		return choice, "is empty; give a path, or remove the key"
	}
	return Choice[string]{paths.Expand(path, filepath.Dir(source), host.Home()), source}, ""
}

// parseNameList reads a list of strings that hold one name each.
func parseNameList[Name ~string](v hujson.Value) (names []Name, ok bool) {
	list, ok := v.Value.(*hujson.Array)
	if !ok {
		return nil, false
	}
	names = []Name{}
	for _, element := range list.Elements {
		name, _ := jsonedit.GetString(&element)
		if name == "" || strings.ContainsAny(name, "=, \t") {
			return nil, false
		}
		names = append(names, Name(name))
	}
	return names, true
}
