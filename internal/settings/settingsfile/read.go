// Package settingsfile reads and checks settings, and points into their files.
package settingsfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Document is a settings file, read as far as it can be.
type Document = schema.Document[settings.Settings]

// Parse reads settings. The error is for text that is not JSON; other faults
// are in the Document's Problems.
func Parse(name string, data []byte) (*Document, error) {
	return schema.Parse[settings.Settings](name, data)
}

// Read reads the settings file at path, and refuses it if it has any problem.
func Read(path string) (settings.Settings, error) {
	data, err := jsonfile.ReadBytes(path)
	if err != nil {
		return settings.Settings{}, err
	}
	return Load(path, data)
}

// Load is Read for a file whose content is at hand.
func Load(path string, data []byte) (settings.Settings, error) {
	doc, err := Parse(path, data)
	if err == nil {
		err = doc.Err()
	}
	if err != nil {
		return settings.Settings{}, err
	}
	doc.Settings.Sources = ResolveSources(path)
	return doc.Settings, nil
}

// ResolveSources returns the absolute paths of the regular files in files. It skips others, such as a shell's
// <(...).
func ResolveSources(files ...string) (sources []string) {
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(file, "/dev/") {
			continue
		}
		if abs, err := filepath.Abs(file); err == nil {
			sources = append(sources, abs)
		}
	}
	return sources
}

// ReadDocument parses the file at path.
func ReadDocument(path string) (*Document, error) {
	data, err := jsonfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// NewValidationError converts problems, which have no Position, to an error. Each gets a position in one of
// s.Sources if that file has the same value at its pointer: presets may have modified s since it was read.
func NewValidationError(s settings.Settings, problems []schema.Problem) error {
	errs, own := make([]error, len(problems)), buildTree(s)
	for i, p := range problems {
		errs[i] = &jsonfile.Error{Position: jsonfile.Position{File: "settings"}, Message: p.Message}
	}
	for _, path := range s.Sources {
		doc, err := ReadDocument(path)
		if err != nil {
			continue
		}
		theirs := buildTree(doc.Settings)
		for i, p := range problems {
			if a, b := own.Find(p.Pointer), theirs.Find(p.Pointer); a != nil && b != nil && bytes.Equal(a.Pack(), b.Pack()) {
				errs[i] = &jsonfile.Error{Position: doc.Position(p.Pointer), Message: p.Message}
			}
		}
	}
	return errors.Join(errs...)
}

func buildTree(s settings.Settings) *hujson.Value {
	data, _ := s.MarshalJSON()
	root, err := hujson.Parse(data)
	if err != nil {
		root.Value = hujson.Literal("null") // in which nothing is found
	}
	return &root
}
