package hostreport

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDescribeKnownFaults(t *testing.T) {
	for version, isFaulty := range map[string]bool{"0.6.1": true, "0.11.2": true, "0.12.0": false, "1.0": false} {
		assert.Equal(t, isFaulty, describeKnownFaults("bwrap", version) != "", version)
		assert.Empty(t, describeKnownFaults("rg", version))
	}
}
