package policy

import (
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/visibility"
)

// GrantsFileInMaskedDirectory reports whether some grant is a single file whose directory the sandbox cannot see.
func (s *Spec) GrantsFileInMaskedDirectory() bool {
	return s.Protected != nil && slices.ContainsFunc(s.Protected.Project.Grants, func(grant string) bool {
		return !paths.IsDir(grant) && s.NewView().GetKind(filepath.Dir(grant)) == visibility.Hidden
	})
}
