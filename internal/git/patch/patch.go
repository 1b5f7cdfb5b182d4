// Package patch writes changes in the format of git diff --binary.
package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// The modes that git tracks.
const (
	RegularMode    = 0o100644
	ExecutableMode = 0o100755
	SymlinkMode    = 0o120000
)

// A Version is one side of a change. The zero value is a missing file.
type Version struct {
	Mode    uint32
	Content string // the target of a symbolic link
}

// Write writes the patch that turns before into after at the relative path name. Object names have hashSize bytes.
func Write(w io.Writer, name string, before, after Version, hashSize int) error {
	if before == after {
		return nil
	}
	if before.Mode != 0 && after.Mode != 0 && (before.Mode == SymlinkMode) != (after.Mode == SymlinkMode) {
		if err := Write(w, name, before, Version{}, hashSize); err != nil {
			return err
		}
		return Write(w, name, Version{}, after, hashSize)
	}
	oldName, newName := quoteName("a/"+name), quoteName("b/"+name)
	var text bytes.Buffer
	fmt.Fprintf(&text, "diff --git %s %s\n", oldName, newName)
	if strings.Contains(name, " ") { // a tab ends the name
		oldName, newName = oldName+"\t", newName+"\t"
	}
	switch {
	case before.Mode == 0:
		fmt.Fprintf(&text, "new file mode %o\n", after.Mode)
		oldName = "/dev/null"
	case after.Mode == 0:
		fmt.Fprintf(&text, "deleted file mode %o\n", before.Mode)
		newName = "/dev/null"
	case before.Mode != after.Mode:
		fmt.Fprintf(&text, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	}
	switch {
	case before.Content == after.Content:
	case strings.Contains(before.Content, "\x00") || strings.Contains(after.Content, "\x00"):
		fmt.Fprintf(&text, "index %x..%x\nGIT binary patch\n", hashBlob(before, hashSize), hashBlob(after, hashSize))
		writeLiteral(&text, after.Content)
		writeLiteral(&text, before.Content)
	default:
		hunks, err := udiff.ToUnified(oldName, newName, before.Content, udiff.Lines(before.Content, after.Content), udiff.DefaultContextLines)
		if err != nil {
			return fmt.Errorf("compare the versions of %q: %w", name, err)
		}
		text.WriteString(hunks)
	}
	_, err := text.WriteTo(w)
	return err
}

// quoteName quotes name as git does with core.quotePath.
func quoteName(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.WriteString(`\` + string(b))
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) {
		return name
	}
	return `"` + quoted.String() + `"`
}

func hashBlob(v Version, hashSize int) []byte {
	if v.Mode == 0 {
		return make([]byte, hashSize)
	}
	hash := sha1.New()
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00%s", len(v.Content), v.Content)
	return hash.Sum(nil)
}

// writeLiteral writes content as a binary hunk: deflated, in git's base 85, and in lines that start with their decoded size.
func writeLiteral(text *bytes.Buffer, content string) {
	const (
		sizes  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits = "0123456789" + sizes + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var deflated bytes.Buffer
	compressor := zlib.NewWriter(&deflated)
	_, _ = io.WriteString(compressor, content) // a Buffer takes all
	_ = compressor.Close()
	fmt.Fprintf(text, "literal %d\n", len(content))
	for line := range slices.Chunk(deflated.Bytes(), len(sizes)) {
		text.WriteByte(sizes[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var word [4]byte
			copy(word[:], group)
			value := binary.BigEndian.Uint32(word[:])
			for divisor := uint32(85 * 85 * 85 * 85); divisor > 0; divisor /= 85 {
				text.WriteByte(digits[value/divisor%85])
			}
		}
		text.WriteByte('\n')
	}
	text.WriteByte('\n')
}
