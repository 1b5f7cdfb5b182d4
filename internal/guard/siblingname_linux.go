package guard

import (
	"path"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// These are the names that programs use while they save a file. None is one that the host loads by convention.
var (
	// mkstempName matches sed's, perl's, vim's and GIO's names, and those of the usual temporary file libraries.
	mkstempName = lazy.Regexp(`^(sed\w{6}|\.?te?mp[-.]?\w{6,}(\.tmp)?|\.?[\w-]{6,}\.tmp|\.goutputstream-\w{6}|4913|[A-Za-z0-9]{8})$`)
	plainWord   = lazy.Regexp(`^[A-Z]?[a-z]{7,8}$`) // such as Makefile

	// siblingSuffix matches what follows the file's own name. randomSuffix does if the sibling is created with O_EXCL.
	siblingSuffix = lazy.Regexp(`^(~|#|([-.](tmp|temp|new|bak|backup|old|orig|lock|part|sw[a-px]|[0-9a-f]*\d[0-9a-f]*))+)$`)
	randomSuffix  = lazy.Regexp(`^(([-.]te?mp)?[-.]\w{6,}(\.tmp)?|\d{6,})$`)
	// temporaryPart tells a temporary name from a backup, which its creator means to keep.
	temporaryPart = lazy.Regexp(`te?mp|\.sw[a-px]$|^-(journal|wal|shm|mj)|[A-Z]`)
	sqliteSuffix  = lazy.Regexp(`^-(journal|wal|shm|mj[0-9A-F]{9})$`)
)

// isDerivedName reports whether name is a temporary or backup name made from owner. isExclusive says that it is created with O_EXCL.
func isDerivedName(name, owner string, isExclusive bool) bool {
	for _, prefix := range []string{owner, "." + owner, "#" + owner} {
		suffix, hasPrefix := strings.CutPrefix(name, prefix)
		if hasPrefix && (siblingSuffix().MatchString(suffix) || isExclusive && randomSuffix().MatchString(suffix)) {
			return true
		}
	}
	stem := strings.TrimSuffix(owner, path.Ext(owner))
	return stem != "" && name == stem+".tmp" || isSQLiteName(name, owner)
}

// isTemporaryName is isDerivedName without the names of backups.
func isTemporaryName(name, owner string, isExclusive bool) bool {
	return isDerivedName(name, owner, isExclusive) && temporaryPart().MatchString(strings.Replace(name, owner, "", 1))
}

// isSQLiteName reports whether name is one of SQLite's files for the database owner.
func isSQLiteName(name, owner string) bool {
	suffix, hasPrefix := strings.CutPrefix(name, owner)
	return hasPrefix && sqliteSuffix().MatchString(suffix)
}

// isMkstempName reports whether name is a random name, with the extension of owner or with none.
func isMkstempName(name, owner string) bool {
	if stem := strings.TrimSuffix(name, path.Ext(owner)); strings.HasPrefix(stem, "tmp") && mkstempName().MatchString(stem) {
		return true
	}
	return mkstempName().MatchString(name) && !plainWord().MatchString(name)
}
