package jsonedit_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"

	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func applyEdit(t *testing.T, content string, fix func(root *hujson.Value) jsonedit.Fix) string {
	t.Helper()
	file, err := jsonfile.Parse("f", []byte(content))
	require.NoError(t, err)
	got, err := jsonedit.Apply("f", []byte(content), []jsonedit.Fix{fix(&file.Root)})
	require.NoError(t, err)
	return string(got)
}

func append9(root *hujson.Value) jsonedit.Fix { return jsonedit.Append(root, "9") }

func TestAppend(t *testing.T) {
	for before, after := range map[string]string{
		"[]":                    "[9]",
		"[ 1 ]":                 "[ 1, 9 ]",
		"[1,]":                  "[1, 9,]",
		"[\r\n\t1\r\n]":         "[\r\n\t1,\r\n\t9\r\n]",
		"[\n  1 // one\n]":      "[\n  1, // one\n  9\n]",
		"[\n  1, // one\n]":     "[\n  1, // one\n  9,\n]",
		"[1 // one\n]":          "[1, // one\n9\n]",
		"[\n /* one */ 1\n]//.": "[\n /* one */ 1,\n 9\n]//.",
	} {
		assert.Equal(t, after, applyEdit(t, before, append9))
	}
}

func TestRemove(t *testing.T) {
	for before, after := range map[string]string{
		`{"x": 1, "a": 2}`:                `{ "a": 2}`,
		`{"a": 2, "x": 1}`:                `{"a": 2}`,
		"{\n \"a\": 2,\n \"x\": 1,\n}":    "{\n \"a\": 2,\n}",
		`{"a": 2, "x": [1 /* why */]}`:    `{"a": 2, "x": [1 /* why */]}`,
		"{\"a\": 2, // why\n \"x\": 1\n}": "{\"a\": 2, // why\n \"x\": 1\n}",
	} {
		assert.Equal(t, after, applyEdit(t, before, func(root *hujson.Value) (fix jsonedit.Fix) {
			for key, member := range jsonedit.IterateMembers(root) {
				if key == "x" {
					fix = jsonedit.Remove(root, member)
				}
			}
			return fix
		}))
	}
}

func TestApplyKeepsTheEncoding(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encode := func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			require.NoError(t, err)
			return encoded
		}
		assert.Equal(t, encode(`["é", 9]`), applyEdit(t, encode(`["é"]`), append9))
		assert.Equal(t, `["é"]`, applyEdit(t, encode(`["é"]`), func(*hujson.Value) jsonedit.Fix { return jsonedit.Fix{DropBOM: true} }))
	}
	// Half of a surrogate pair.
	_, err := jsonedit.Apply("f", []byte("\xff\xfe\"\x00\x00\xd8\"\x00"), []jsonedit.Fix{{DropBOM: true}})
	assert.ErrorContains(t, err, "would be lost")
}

func TestApplyLeavesATouchingFixWhole(t *testing.T) {
	got, err := jsonedit.Apply("f", []byte("[1, 2]"), []jsonedit.Fix{jsonedit.Splice(1, 2, "3"), jsonedit.Splice(4, 5, "4").And(jsonedit.Splice(1, 2, "5"))})
	require.NoError(t, err)
	assert.Equal(t, "[3, 2]", string(got))
}

func TestSaveKeepsAnotherWritersChange(t *testing.T) {
	path := testenv.WriteFile(t, filepath.Join(t.TempDir(), "f"), "theirs")
	assert.ErrorContains(t, jsonedit.Save(path, []byte("old"), []byte("ours")), "the file changed")
	assert.Equal(t, "theirs", testenv.ReadFile(t, path))

	require.NoError(t, jsonedit.Save(path, []byte("theirs"), []byte("ours")))
	assert.Equal(t, "ours", testenv.ReadFile(t, path))
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

// An edit gives JSON that has one value more, and every comment that it had.
func FuzzAppend(f *testing.F) {
	for _, seed := range []string{"[]", "[1,]", "[1 // a\r\n]", "[/**/1/**/,/**/]", "[\n1//\n,//\n]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		before, err := jsonfile.Parse("f", []byte(content))
		if err != nil || before.HasBOM || !jsonedit.IsKind(&before.Root, '[') {
			return
		}
		after, err := jsonfile.Parse("f", []byte(applyEdit(t, content, append9)))
		require.NoError(t, err)
		assert.Len(t, jsonedit.GetElements(&after.Root), len(jsonedit.GetElements(&before.Root))+1)
		assert.Len(t, jsonedit.FindComments(&after.Root), len(jsonedit.FindComments(&before.Root)))
	})
}
