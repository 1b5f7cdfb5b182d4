package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSiblingNames(t *testing.T) {
	const owner = "app.json"
	for _, row := range []struct {
		names                        string
		isAllowed, isAllowedWithExcl bool
	}{
		{"app.json~ .app.json.swp #app.json# app.json.tmp app.tmp app.json.bak app.json.1234 app.json.tmp.12.9f3a app.json-wal", true, true},
		{"sedA1b2C3 tmpab_d1234 tmpabcd1234.json .tmpAbCdEf tmp.AbCdEfGhIj XXaBcDeF 4913 app.json.AbCdEf .app.json123456 .goutputstream-AB12CD", false, true},
		{"app.json .app.json app.json.py app.json1 app.py Makefile .profile other.json tmpabcd1234.pth app.json-other .envrc", false, false},
	} {
		for name := range strings.FieldsSeq(row.names) {
			assert.Equal(t, row.isAllowed, isDerivedName(name, owner, false), name)
			assert.Equal(t, row.isAllowedWithExcl, isDerivedName(name, owner, true) || isMkstempName(name, owner), name)
		}
	}
}
