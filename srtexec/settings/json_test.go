package settings

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsSurviveJSON(t *testing.T) {
	for name, s := range map[string]Settings{
		"globs and literals": {Filesystem: Filesystem{DenyRead: []string{"*.pem"}, Literal: Paths{DenyRead: []string{"[a]"}}}},
		"domains":            {Network: Network{AllowedDomains: []string{"localhost:1"}}},
		"zero":               {},
	} {
		encoded, err := json.Marshal(s)
		require.NoError(t, err, name)
		assert.NotContains(t, string(encoded), "null", "srt rejects a null list")
		var decoded Settings
		require.NoError(t, json.Unmarshal(encoded, &decoded), name)
		assert.Empty(t, cmp.Diff(s, decoded, cmpopts.EquateEmpty()), name)
	}
}

func TestExtraKeys(t *testing.T) {
	encoded, err := json.Marshal(Settings{Extra: map[string]json.RawMessage{"/new/key": json.RawMessage("1")}})
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"new":{"key":1}`)
	_, err = json.Marshal(Settings{Extra: map[string]json.RawMessage{"/network": json.RawMessage("1")}})
	assert.ErrorContains(t, err, "already has a value")
}
