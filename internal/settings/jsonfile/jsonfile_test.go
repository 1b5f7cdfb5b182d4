package jsonfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseErrors(t *testing.T) {
	for content, expected := range map[string]string{
		"":                              "f:1:1: the file is empty",
		"{\n\"a\xff\"}":                 "f:2:3: the text is not UTF-8",
		"{\n\"a\" 1}":                   "f:2:5: not valid JSON",
		strings.Repeat("[", MaxDepth+1): "f:1:65: values are nested",
		strings.Repeat(" ", MaxSize+1):  "f: the file is over the limit",
	} {
		_, err := Parse("f", []byte(content))
		assert.ErrorContains(t, err, expected)
	}
}

func TestFindReturnsTheNearestPosition(t *testing.T) {
	file, err := Parse("f", []byte("\ufeff{ // [\n\"a/b\": [1, 2],}"))
	require.NoError(t, err)
	list := JoinPointer("", "a/b")
	for pointer, expected := range map[string]string{list + "/1": "f:2:12", list + "/9": "f:2:8", "/missing": "f:1:1"} {
		assert.Equal(t, expected, file.Find(pointer).String(), pointer)
	}
	assert.Equal(t, "a/b.1", FormatPointer(list+"/1"))
}
