package hostgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/host"
)

// MaxConfigSize is far above any real configuration file.
const MaxConfigSize = 1 << 20

// A ConfigReader has git parse configuration, one file at a time.
type ConfigReader struct {
	Home      string
	Untrusted []string // directories from which git is never run
}

// parseCache avoids running git again for a text that it has already parsed.
var parseCache struct {
	sync.Mutex
	byText map[string][]git.Setting
}

// Parse returns the settings in text, without following its includes.
func (r ConfigReader) Parse(text string) ([]git.Setting, error) {
	const maxRemembered = 1024
	parseCache.Lock()
	settings, known := parseCache.byText[text]
	parseCache.Unlock()
	if known {
		return settings, nil
	}
	program := host.FindToolOutside("git", r.Untrusted)
	if program == "" {
		return nil, errors.New("git is not on PATH")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "config", "--no-includes", "--file", "-", "--null", "--list")
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr = "/", strings.NewReader(text), NewDetachedAttr()
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "PATH=/usr/bin:/bin"}
	out, err := capture.RunForOutput(cmd)
	if err != nil {
		return nil, err
	}
	for entry := range strings.FieldsFuncSeq(out, func(c rune) bool { return c == 0 }) {
		key, value, _ := strings.Cut(entry, "\n")
		settings = append(settings, git.Setting{Key: key, Value: value})
	}
	parseCache.Lock()
	defer parseCache.Unlock()
	if parseCache.byText == nil || len(parseCache.byText) == maxRemembered {
		parseCache.byText = map[string][]git.Setting{}
	}
	parseCache.byText[text] = settings
	return settings, nil
}

// pathSettingPattern matches the files that may have a setting which names a path. A key cannot contain escapes.
var pathSettingPattern = lazy.Regexp(`(?i)sslca|path|file\s*=|fsmonitor|template|command|program|helper|editor|pager|askpass|external|textconv|driver|clean|smudge|process|hook|cmd|pack\s*=|proxy|filter|tunnel|httpd|smtp|!`)

// Read returns files, with all that they include under any condition, and those
// of their settings that could name a path.
func (r ConfigReader) Read(files ...string) (all []string, settings []git.Setting) {
	return r.readMatching(files, pathSettingPattern().MatchString)
}

// ListIncludes returns files, with all that they include under any condition.
func (r ConfigReader) ListIncludes(files []string) []string {
	all, _ := r.readMatching(files, func(text string) bool { return strings.Contains(strings.ToLower(text), "include") })
	return all
}

func (r ConfigReader) readMatching(files []string, isRelevant func(text string) bool) (all []string, settings []git.Setting) {
	const maxFiles = 100 // includes can form a circle
	all = append(all, files...)
	for i := 0; i < min(len(all), maxFiles); i++ {
		text := readConfigText(all[i])
		if !isRelevant(text) {
			continue
		}
		own, _ := r.Parse(text) // git stops at a file that it cannot parse, and so runs nothing
		for _, s := range own {
			if strings.HasPrefix(s.Key, "include") && strings.HasSuffix(s.Key, ".path") && s.Value != "" {
				all = append(all, paths.ExpandUncleaned(s.Value, filepath.Dir(all[i]), r.Home))
			}
		}
		settings = append(settings, own...)
	}
	return all, settings
}

// ListUserFiles returns where git looks for the user's own configuration.
func (r ConfigReader) ListUserFiles() []string {
	files := []string{filepath.Join(r.Home, ".gitconfig"), filepath.Join(r.Home, ".config/git/config")}
	for _, file := range []string{os.Getenv("XDG_CONFIG_HOME") + "/git/config", os.Getenv("GIT_CONFIG_GLOBAL")} {
		if filepath.IsAbs(file) && file != "/git/config" && file != files[1] {
			files = append(files, file)
		}
	}
	return files
}

// readConfigText returns "" for anything but a regular file, and never waits for a pipe.
func readConfigText(path string) string {
	data, _ := privatefd.ReadRegular(path, MaxConfigSize)
	return string(data)
}

// ReadFile returns all the settings of one file, without following its includes. A missing file has none.
func (r ConfigReader) ReadFile(path string) ([]git.Setting, error) {
	data, err := privatefd.ReadRegular(path, MaxConfigSize+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case len(data) > MaxConfigSize:
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, MaxConfigSize)
	}
	return r.Parse(string(data))
}

// ListGitDirs returns the git directories of the working tree at top. Unlike Find, it follows unverified pointers, as git
// does.
func ListGitDirs(top string) []string {
	dirs := []string{filepath.Join(top, ".git")}
	if pointed := readPointerFile(dirs[0], "gitdir: "); pointed != "" {
		dirs[0] = pointed
	}
	if common := GetCommonDir(dirs[0]); common != dirs[0] {
		dirs = append(dirs, common)
	}
	return dirs
}

// GetCommonDir returns the directory that holds the objects and the configuration of gitDir.
func GetCommonDir(gitDir string) string {
	return cmp.Or(readPointerFile(filepath.Join(gitDir, "commondir"), ""), gitDir)
}
