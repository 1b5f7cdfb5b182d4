package settings

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
)

// MarshalJSON writes a file that the srt CLI accepts.
func (s Settings) MarshalJSON() ([]byte, error) {
	type plain Settings
	s.Network.AllowedDomains = replaceNil(s.Network.AllowedDomains)
	s.Network.DeniedDomains = replaceNil(s.Network.DeniedDomains)
	data, err := json.Marshal(plain(s))
	if err != nil || len(s.Extra) == 0 {
		return data, err
	}
	root, err := hujson.Parse(data)
	if err != nil {
		return nil, err
	}
	for _, pointer := range slices.Sorted(maps.Keys(s.Extra)) {
		if err := addValue(&root, pointer, s.Extra[pointer]); err != nil {
			return nil, fmt.Errorf("extra key %q: %w", pointer, err)
		}
	}
	return root.Pack(), nil
}

// addValue sets the value at pointer, first making the objects above it.
func addValue(root *hujson.Value, pointer string, value json.RawMessage) error {
	if root.Find(pointer) != nil {
		return fmt.Errorf("set %s: the key already has a value", pointer)
	}
	if above := jsonfile.GetParentPointer(pointer); above != "" && root.Find(above) == nil {
		if err := addValue(root, above, json.RawMessage("{}")); err != nil {
			return err
		}
	}
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"add", pointer, value}})
	if err != nil {
		return err
	}
	return root.Patch(patch)
}

// UnmarshalJSON reads settings as strictly as srtexec.ReadSettings does.
func (s *Settings) UnmarshalJSON(data []byte) error {
	doc, err := schema.Parse[Settings]("settings", data)
	if err != nil {
		return err
	}
	*s = doc.Settings
	return doc.Err()
}

// MarshalJSON writes the literal entries of each list after its other entries.
func (f Filesystem) MarshalJSON() ([]byte, error) {
	type plain Filesystem
	var merged struct {
		DenyRead   []json.RawMessage `json:"denyRead"`
		AllowRead  []json.RawMessage `json:"allowRead"`
		AllowWrite []json.RawMessage `json:"allowWrite"`
		DenyWrite  []json.RawMessage `json:"denyWrite"`
		plain
	}
	merged.plain = plain(f)
	merged.DenyRead = entries(f.DenyRead, f.Literal.DenyRead)
	merged.AllowRead = entries(f.AllowRead, f.Literal.AllowRead)
	merged.AllowWrite = entries(f.AllowWrite, f.Literal.AllowWrite)
	merged.DenyWrite = entries(f.DenyWrite, f.Literal.DenyWrite)
	return json.Marshal(merged)
}

func entries(spelled, literal []string) []json.RawMessage {
	list := []json.RawMessage{}
	for _, path := range spelled {
		entry, _ := json.Marshal(path) // a string always encodes
		list = append(list, entry)
	}
	for _, path := range literal {
		entry, _ := json.Marshal(schema.LiteralEntry{Path: path, Literal: true})
		list = append(list, entry)
	}
	return list
}

// MarshalJSON writes a rule that is only one path as a string.
func (r Rule) MarshalJSON() ([]byte, error) {
	if len(r.Path) == 1 && reflect.DeepEqual(r, Rule{Path: r.Path}) {
		return json.Marshal(r.Path[0])
	}
	type plain Rule
	return json.Marshal(plain(r))
}

func replaceNil(list []string) []string {
	if list == nil {
		return []string{}
	}
	return list
}
