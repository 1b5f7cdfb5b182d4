package schema

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// IsNote reports whether key is one that people use for a comment or for their
// editor, such as "_note" and "$schema".
func IsNote(key string) bool {
	return key != "" && strings.ContainsRune("_$#/", rune(key[0])) ||
		slices.Contains([]string{"comment", "comments", "description", "note", "notes"}, key)
}

// getJSONFields maps the JSON keys of a struct to its field numbers.
func getJSONFields(t reflect.Type) map[string]int {
	fields := map[string]int{}
	for i := range t.NumField() {
		if key, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); key != "" && key != "-" {
			fields[key] = i
		}
	}
	return fields
}

// ListKeys returns the pointer of every key that the type of the settings has, in the order of its
// fields' names. The keys of a list's entries follow the list's own.
func ListKeys(root reflect.Type) []string {
	var keys []string
	var visit func(pointer string, t reflect.Type)
	visit = func(pointer string, t reflect.Type) {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct || strings.HasSuffix(jsonfile.GetParentPointer(pointer), "/unless") {
			return
		}
		fields := getJSONFields(t)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			keys = append(keys, pointer+"/"+key)
			visit(pointer+"/"+key, t.Field(fields[key]).Type)
		}
	}
	visit("", root)
	return keys
}

// suggestKey returns the pointer of the known key that key is probably a mistake for: a sibling at a small
// edit distance, or the same key in another section.
func suggestKey(pointer, key string, in, root reflect.Type) string {
	const maxKeyLength = 64
	if len(key) > maxKeyLength {
		return ""
	}
	folded := strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(key))
	suggestion, best := "", 1+min(2, len(key)/3)
	for _, known := range slices.Sorted(maps.Keys(getJSONFields(in))) {
		if distance := levenshtein.ComputeDistance(folded, strings.ToLower(known)); distance < best {
			suggestion, best = pointer+"/"+known, distance
		}
	}
	if suggestion != "" {
		return suggestion
	}
	for _, known := range ListKeys(root) {
		lower := strings.ToLower(known)
		shallow := strings.Count(known, "/") <= 2
		if shallow && (strings.HasSuffix(lower, "/"+folded) || lower == "/"+strings.ReplaceAll(folded, ".", "/")) {
			return known
		}
	}
	return ""
}
