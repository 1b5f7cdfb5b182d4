// Package lazy keeps work out of the start of every program that imports srtkit.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles expr when it is first needed. Compiling them all would take longer than a short command runs.
func Regexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
