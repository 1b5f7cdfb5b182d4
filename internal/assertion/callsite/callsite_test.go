package callsite

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func captureInHelper() Stack { return Capture() }

func TestGetLoopOrder(t *testing.T) {
	list, table := []int{1}, map[int]int{1: 1}
	assert.Equal(t, NoLoop, Capture().GetLoopOrder(true))
	rows := []int{1}
	for range rows {
		assert.Equal(t, Fixed, captureInHelper().GetLoopOrder(false))
	}
	for i := 0; i < len(rows); i++ {
		assert.Equal(t, Fixed, Capture().GetLoopOrder(false))
	}
	for range slices.Collect(maps.Keys(table)) {
		assert.Equal(t, Unknown, Capture().GetLoopOrder(false))
	}
	keys := []int{}
	keys = append(keys, list...)
	for range keys {
		assert.Equal(t, Unknown, Capture().GetLoopOrder(false))
	}
	for name := range map[string]bool{"row": true} {
		assert.Equal(t, Random, captureInHelper().GetLoopOrder(false))
		t.Run(name, func(t *testing.T) {
			for range 1 {
				assert.Equal(t, Fixed, Capture().GetLoopOrder(false))
				assert.Equal(t, Random, Capture().GetLoopOrder(true))
			}
		})
	}
}

func TestIsInUnnamedRow(t *testing.T) {
	rowCount := 0
	for key, values := range map[string][]string{"row": {"a"}} {
		rowCount++
		fromKey, fromCounter := "for "+key, fmt.Sprint(rowCount)
		t.Run(fromCounter, func(t *testing.T) { assert.True(t, Capture().IsInUnnamedRow()) })
		t.Run(fromKey, func(t *testing.T) {
			t.Run("constant", func(t *testing.T) { assert.False(t, Capture().IsInUnnamedRow()) })
		})
		for _, value := range values {
			t.Run(value, func(t *testing.T) { assert.False(t, Capture().IsInUnnamedRow()) })
		}
	}
}

func TestStringTellsCallsApart(t *testing.T) {
	var names []string
	for range 2 {
		names = append(names, captureInHelper().String(), captureInHelper().String())
	}
	assert.Equal(t, names[:2], names[2:])
	assert.NotEqual(t, names[0], names[1])
}
