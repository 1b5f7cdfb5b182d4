package runconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A PolicyFile is the settings file that -save names.
type PolicyFile struct {
	Path string // absolute, without links

	existed bool
	saved   []byte // what it held at first
	text    []byte // what it is to hold
}

// OpenPolicyFile finds out, before the command runs, whether its rules could be
// saved. A file that is missing or empty starts as a copy of base.
func OpenPolicyFile(path, dir string, base settings.Settings) (*PolicyFile, error) {
	f := &PolicyFile{Path: paths.ResolveExisting(paths.JoinUncleaned(dir, path))}
	var err error
	f.saved, err = readRegular(f.Path)
	f.existed = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(f.Path))
	}
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(f.saved)) == 0 {
		f.text, err = newPolicyText(base)
		return f, err
	}
	f.text = f.saved
	s, err := settingsfile.Load(f.Path, f.saved)
	if err == nil && len(s.Extra) > 0 {
		err = fmt.Errorf("%s has keys that are not srt's; name a settings file, or a new file", f.Path)
	}
	return f, err
}

func newPolicyText(base settings.Settings) ([]byte, error) {
	plain, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	marked := fmt.Appendf(nil, `{"_srtdoctor": %q, %s`, settingslint.ForSrtkit, plain[1:])
	var text bytes.Buffer
	err = json.Indent(&text, marked, "", "  ")
	return append(text.Bytes(), '\n'), err
}

// Add puts rules for a command in dir after those that the file has, and keeps
// its layout. It returns the new ones, each as its list and its entry.
func (f *PolicyFile) Add(rules Rules, dir string) (added []string, err error) {
	have, err := settingsfile.Load(f.Path, f.text)
	if err != nil {
		return nil, err
	}
	add := func(section, key string, entries, present []string, form string) {
		for _, entry := range entries {
			if err != nil || slices.Contains(present, entry) {
				continue
			}
			present = append(present, entry)
			added = append(added, fmt.Sprintf("%s.%s: %s", section, key, entry))
			err = f.appendTo(section, key, fmt.Sprintf(form, jsonedit.Quote(entry)[0]))
		}
	}
	requested := rules.AddTo(settings.Settings{}, dir)
	add("network", "allowedDomains", requested.Network.AllowedDomains, have.Network.AllowedDomains, "%s")
	present := settingsfile.GetPathLists(&have.Filesystem)
	for i, list := range settingsfile.GetPathLists(&requested.Filesystem) {
		add("filesystem", list.Key, *list.Patterns, *present[i].Patterns, "%s")
		add("filesystem", list.Key, *list.Literal, *present[i].Literal, `{"path": %s, "literal": true}`)
	}
	return added, err
}

// appendTo adds an item, which is JSON text, to a list, and makes the list and its section if need be.
func (f *PolicyFile) appendTo(section, key, item string) error {
	file, err := jsonfile.Parse(f.Path, f.text)
	if err != nil {
		return err
	}
	object := jsonedit.Get(&file.Root, section)
	list := jsonedit.Get(object, key)
	member := fmt.Sprintf("%q: [%s]", key, item)
	var fix jsonedit.Fix
	switch {
	case jsonedit.IsKind(list, '['):
		fix = jsonedit.Append(list, item)
	case list != nil: // it is null
		fix = jsonedit.Replace(list, "["+item+"]")
	case jsonedit.IsKind(object, '{'):
		fix = jsonedit.Append(object, member)
	case object != nil:
		fix = jsonedit.Replace(object, "{"+member+"}")
	default:
		fix = jsonedit.Append(&file.Root, fmt.Sprintf("%q: {%s}", section, member))
	}
	f.text, err = jsonedit.Apply(f.Path, f.text, []jsonedit.Fix{fix})
	return err
}

// Write saves the file, unless something else has changed it meanwhile.
func (f *PolicyFile) Write() error {
	if _, err := settingsfile.Load(f.Path, f.text); err != nil {
		return err
	}
	if paths.ResolveExisting(f.Path) != f.Path {
		return fmt.Errorf("%s now leads through a symbolic link", f.Path)
	}
	if f.existed {
		return jsonedit.Save(f.Path, f.saved, f.text)
	}
	mode := fs.FileMode(0o666)
	if bytes.Contains(f.text, []byte(`"parentProxy"`)) { // its URL may hold a password
		mode = 0o600
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(f.text)
	return errors.Join(err, file.Close())
}
