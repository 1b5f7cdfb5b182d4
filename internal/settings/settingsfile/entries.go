package settingsfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A PathList is one list of a Filesystem, under its key in the file.
type PathList struct {
	Key               string
	Patterns, Literal *[]string
}

// GetPathLists returns the four lists of f.
func GetPathLists(f *settings.Filesystem) []PathList {
	return []PathList{
		{"denyRead", &f.DenyRead, &f.Literal.DenyRead},
		{"allowRead", &f.AllowRead, &f.Literal.AllowRead},
		{"allowWrite", &f.AllowWrite, &f.Literal.AllowWrite},
		{"denyWrite", &f.DenyWrite, &f.Literal.DenyWrite},
	}
}

// IsGlob reports whether srt reads a path entry as a pattern. A trailing /**
// only names the directory.
func IsGlob(entry string) bool { return strings.ContainsAny(strings.TrimSuffix(entry, "/**"), "*?[]") }

// Limits on each list of a Filesystem. Each pattern is tried on each file that is searched or opened.
const (
	maxEntries = 100_000
	maxGlobs   = 2_000
)

// CheckSize returns an error if a list of f is past a limit.
func CheckSize(f settings.Filesystem) error {
	for _, list := range GetPathLists(&f) {
		if count := len(*list.Patterns) + len(*list.Literal); count > maxEntries {
			return fmt.Errorf("%s has %d entries, and the limit is %d; name whole directories", list.Key, count, maxEntries)
		}
		if globs := slices.DeleteFunc(slices.Clone(*list.Patterns), func(entry string) bool { return !IsGlob(entry) }); len(globs) > maxGlobs {
			return fmt.Errorf("%s has %d patterns, and the limit is %d; use wider patterns", list.Key, len(globs), maxGlobs)
		}
	}
	return nil
}

// Check returns the path entries that srt would accept and then match with
// nothing, on any system. The problems have no Position.
func Check(s settings.Settings) (problems []schema.Problem) {
	for _, list := range GetPathLists(&s.Filesystem) {
		for i, entry := range slices.Concat(*list.Patterns, *list.Literal) {
			problems = append(problems, schema.CheckPathEntry("/filesystem/"+list.Key+"/"+strconv.Itoa(i), entry, i >= len(*list.Patterns))...)
		}
	}
	for i, file := range s.Credentials.Files {
		problems = append(problems, schema.CheckPathEntry("/credentials/files/"+strconv.Itoa(i), file.Path, false)...)
	}
	return problems
}

// Clone returns a copy of s that shares no memory with it.
func Clone(s settings.Settings) (clone settings.Settings, err error) {
	data, err := s.MarshalJSON()
	if err == nil {
		err = clone.UnmarshalJSON(data)
	}
	clone.Sources = slices.Clone(s.Sources)
	return clone, err
}
