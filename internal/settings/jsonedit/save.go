package jsonedit

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/srtkit/srtkit/internal/base/atomicfile"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// getEncoder undoes jsonfile.Decode for a file that starts as content does.
func getEncoder(content []byte) func([]byte) ([]byte, error) {
	for mark, e := range map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(content, []byte(mark)) {
			return e.NewEncoder().Bytes
		}
	}
	return encoding.Nop.NewEncoder().Bytes
}

// Save replaces the file that path leads to in one step, if it still holds
// before. Its mode, its owner and the symbolic links to it stay as they are.
func Save(path string, before, after []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("save %s: not a regular file", path)
	case info.Mode()&0o222 == 0: // a rename would bypass the mode
		return fmt.Errorf("save %s: the file is read-only", path)
	}
	if now, err := jsonfile.ReadBytesUpTo(path, len(before)); err != nil || !bytes.Equal(now, before) {
		return cmp.Or(err, fmt.Errorf("save %s: the file changed while it was being checked", path))
	}
	return atomicfile.Write(path, after, info.Mode())
}
