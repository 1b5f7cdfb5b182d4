package srtexec_test

import (
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// listInternalTypes returns those that a user could reach from the exported names of some packages.
func listInternalTypes(t *testing.T, patterns ...string) (found []string) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	require.NoError(t, err)
	require.Len(t, loaded, len(patterns))
	seen := map[types.Type]bool{}
	var visit func(types.Type)
	visitObject := func(o types.Object) {
		if field, isVar := o.(*types.Var); o.Exported() || isVar && field.Embedded() {
			visit(o.Type())
		}
	}
	visit = func(typ types.Type) {
		typ = types.Unalias(typ)
		if seen[typ] {
			return
		}
		seen[typ] = true
		switch typ := typ.(type) {
		case *types.Named:
			if pkg := typ.Obj().Pkg(); pkg == nil || !strings.Contains(pkg.Path(), "srtkit") {
				return
			} else if strings.Contains(pkg.Path(), "/internal/") {
				found = append(found, typ.String())
			}
			for method := range typ.Methods() {
				visitObject(method)
			}
			visit(typ.Underlying())
		case *types.Struct:
			for field := range typ.Fields() {
				visitObject(field)
			}
		case *types.Interface:
			for method := range typ.Methods() {
				visitObject(method)
			}
		case *types.Signature:
			for _, v := range slices.Concat(slices.Collect(typ.Params().Variables()), slices.Collect(typ.Results().Variables())) {
				visit(v.Type())
			}
		case *types.Map:
			visit(typ.Key())
			visit(typ.Elem())
		case interface{ Elem() types.Type }:
			visit(typ.Elem())
		}
	}
	for _, pkg := range loaded {
		require.Empty(t, pkg.Errors)
		for _, name := range pkg.Types.Scope().Names() {
			visitObject(pkg.Types.Scope().Lookup(name))
		}
	}
	return found
}

func TestNoInternalTypeIsPublic(t *testing.T) {
	t.Parallel()
	assert.Empty(t, listInternalTypes(t, ".", "./settings", "../srttest"))
	assert.NotEmpty(t, listInternalTypes(t, "../internal/policy"), "the search does find them")
}
