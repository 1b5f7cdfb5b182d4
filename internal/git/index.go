package git

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// An IndexEntry is one path in an index. See gitformat-index(5).
type IndexEntry struct {
	Path         string // ends in a slash for a directory of a sparse index; "" in a split index, for an entry that replaces a shared one
	Mode         uint32
	CtimeSeconds uint32
	Inode        uint32
	IsAssumed    bool // assume-unchanged or skip-worktree is set, so git does not look at the file
}

// An IndexFile is a parsed index.
type IndexFile struct {
	Entries []IndexEntry
	Shared  string // the name of the shared index of a split index, or ""

	deleted []byte // an EWAH bitmap of the shared entries that this index drops
}

const (
	modeTypeMask  = 0o170000
	modeSymlink   = 0o120000
	modeDirectory = 0o040000

	indexHeaderSize     = 12
	extensionHeaderSize = 8
	maxPathSize         = 4096 // bounds what prefix compression can expand to
)

var (
	errTruncated = errors.New("the index is truncated")
	be           = binary.BigEndian
)

// An indexParser reads entries in sequence, and remembers where git may start to read them in parallel.
type indexParser struct {
	IndexFile
	data     []byte // without the checksum
	hashSize int
	version  uint32
	offset   int
	starts   []int     // each entry's offset, or -1 if its path depends on the previous one
	content  io.Writer // nil unless for WriteIndexContent
}

// ParseIndex reads an index in a repository whose object names have hashSize bytes.
// It rejects any file in which git could find other entries than those that it returns.
func ParseIndex(data []byte, hashSize int) (IndexFile, error) {
	return parseIndex(data, hashSize, nil)
}

func parseIndex(data []byte, hashSize int, content io.Writer) (IndexFile, error) {
	if len(data) < indexHeaderSize+hashSize || string(data[:4]) != "DIRC" {
		return IndexFile{}, errors.New("the file is not an index")
	}
	p := &indexParser{data: data[:len(data)-hashSize], hashSize: hashSize, version: be.Uint32(data[4:]), offset: indexHeaderSize, content: content}
	if p.version < 2 || p.version > 4 {
		return IndexFile{}, fmt.Errorf("index version %d is unknown", p.version)
	}
	for range be.Uint32(data[8:]) {
		if err := p.parseEntry(); err != nil {
			return IndexFile{}, err
		}
	}
	err := p.parseExtensions()
	return p.IndexFile, err
}

func (p *indexParser) parseEntry() error {
	const statSize, assumeValid, extended, skipWorktree, lengthMask = 40, 0x8000, 0x4000, 0x4000, 0xfff
	entry := p.data[p.offset:]
	size := statSize + p.hashSize + 2
	if len(entry) < size+2 {
		return errTruncated
	}
	flags := be.Uint16(entry[size-2:])
	isAssumed := flags&assumeValid != 0
	if flags&extended != 0 {
		isAssumed = isAssumed || be.Uint16(entry[size:])&skipWorktree != 0
		size += 2
	}
	fixedSize, prefix := size, ""
	if p.version == 4 {
		if len(p.Entries) > 0 {
			prefix = p.Entries[len(p.Entries)-1].Path
		}
		stripped, varintSize := decodeVarint(entry[size:])
		if varintSize == 0 || stripped > len(prefix) {
			return errors.New("an index entry has a bad path prefix")
		}
		prefix, size = prefix[:len(prefix)-stripped], size+varintSize
	}
	suffix, _, isTerminated := bytes.Cut(entry[size:], []byte{0})
	path := prefix + string(suffix)
	size += len(suffix) + 1
	if p.version < 4 {
		size = (size + 7) &^ 7
	}
	switch {
	case !isTerminated || size > len(entry):
		return errTruncated
	case min(len(path), lengthMask) != int(flags&lengthMask) || p.version == 4 && len(path) > maxPathSize:
		return fmt.Errorf("the index entry %.200q has the wrong length", path)
	case prefix == "":
		p.starts = append(p.starts, p.offset)
	default:
		p.starts = append(p.starts, -1)
	}
	p.Entries = append(p.Entries, IndexEntry{path, be.Uint32(entry[24:]), be.Uint32(entry), be.Uint32(entry[20:]), isAssumed})
	if p.content != nil {
		_, _ = p.content.Write(slices.Concat(entry[24:28], entry[statSize:fixedSize], []byte(path+"\x00"))) // it is a hash
	}
	p.offset += size
	return nil
}

// decodeVarint reads git's offset encoding. Its size is 0 if the number is truncated or too large for a path.
func decodeVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		value = value<<7 | int(b&0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

func (p *indexParser) parseExtensions() error {
	// git looks for EOIE at a fixed distance from the end, even inside another extension.
	for _, digestSize := range []int{SHA1Size, p.hashSize} {
		tail := p.data[max(0, len(p.data)-extensionHeaderSize-4-digestSize):]
		if bytes.HasPrefix(tail, []byte("EOIE\x00\x00\x00")) && int(be.Uint32(tail[extensionHeaderSize:])) != p.offset {
			return errors.New("the index extension EOIE has the wrong offset")
		}
	}
	for rest := p.data[p.offset:]; len(rest) > 0; {
		if len(rest) < extensionHeaderSize || int64(be.Uint32(rest[4:])) > int64(len(rest)-extensionHeaderSize) {
			return errTruncated
		}
		name, body := string(rest[:4]), rest[extensionHeaderSize:extensionHeaderSize+int(be.Uint32(rest[4:]))]
		rest = rest[extensionHeaderSize+len(body):]
		switch {
		case slices.Contains([]string{"TREE", "REUC", "UNTR", "FSMN", "EOIE", "sdir"}, name), name == "IEOT" && p.matchesEntries(body):
		case name == "link" && len(body) >= p.hashSize:
			if len(bytes.Trim(body[:p.hashSize], "\x00")) > 0 {
				p.Shared, p.deleted = "sharedindex."+hex.EncodeToString(body[:p.hashSize]), body[p.hashSize:]
			}
		default:
			return fmt.Errorf("the index extension %q is unknown or invalid", name)
		}
	}
	return nil
}

// matchesEntries reports whether an IEOT extension divides exactly the parsed entries into blocks.
func (p *indexParser) matchesEntries(table []byte) bool {
	const versionSize, blockSize = 4, 8
	if len(table)%blockSize != versionSize {
		return false
	}
	next := int64(0)
	for block := range slices.Chunk(table[versionSize:], blockSize) {
		if next >= int64(len(p.starts)) || p.starts[next] != int(be.Uint32(block)) {
			return false
		}
		next += int64(be.Uint32(block[4:]))
	}
	return next == int64(len(p.starts))
}

// MergeShared returns all the entries of a split index, given those of its shared index.
func (f IndexFile) MergeShared(shared []IndexEntry) []IndexEntry {
	const headerSize, wordSize, wordBits = 8, 8, 64
	isDeleted := make([]bool, len(shared))
	words := f.deleted[min(len(f.deleted), headerSize):]
	if len(words) > 0 {
		words = words[:min(int64(len(words)), int64(be.Uint32(f.deleted[4:]))*wordSize)]
	}
	position, literalCount := 0, uint64(0)
	for ; len(words) >= wordSize; words = words[wordSize:] {
		word := be.Uint64(words)
		isLiteral, bitCount := literalCount > 0, uint64(wordBits)
		if isLiteral {
			literalCount--
		} else { // it has the bit of a run, the run's length in words, and the number of literal words that follow
			bitCount, literalCount = (word>>1&0xffffffff)*wordBits, word>>33
		}
		for bit := uint64(0); bit < bitCount && position < len(shared); bit++ {
			isDeleted[position] = isLiteral && word>>bit&1 != 0 || !isLiteral && word&1 != 0
			position++
		}
	}
	entries := slices.DeleteFunc(slices.Clone(f.Entries), func(entry IndexEntry) bool { return entry.Path == "" })
	for i, entry := range shared {
		if !isDeleted[i] {
			entries = append(entries, entry)
		}
	}
	return entries
}

// ValidatePaths rejects an index with a path that git would never add, and would
// still check out. An invalid path that is among existing may stay.
func (f IndexFile) ValidatePaths(existing []IndexEntry) error {
	for _, entry := range f.Entries {
		path := entry.Path
		if entry.Mode&modeTypeMask == modeDirectory {
			path = strings.TrimSuffix(path, "/")
		}
		isValid := isValidPath(path, entry.Mode&modeTypeMask == modeSymlink) || entry.Path == "" && f.Shared != ""
		if !isValid && !slices.ContainsFunc(existing, func(old IndexEntry) bool { return old.Path == entry.Path && old.Mode == entry.Mode }) {
			return fmt.Errorf("the index has the invalid path %.200q", entry.Path)
		}
	}
	return nil
}

// isValidPath follows git's verify_path, with the checks for NTFS and HFS+.
func isValidPath(path string, isSymlink bool) bool {
	for element := range strings.SplitSeq(path, "/") {
		if element == "" || element == "." || element == ".." {
			return false
		}
		if !strings.ContainsAny(element, "gG") {
			continue
		}
		for name := range strings.SplitSeq(element, `\`) {
			name, _, _ = strings.Cut(strings.Map(dropIgnorable, name), ":")
			name = strings.TrimRight(name, ". ")
			if strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1") || isSymlink && strings.EqualFold(name, ".gitmodules") {
				return false
			}
		}
	}
	return true
}

// dropIgnorable removes the code points that HFS+ ignores in a name.
func dropIgnorable(r rune) rune {
	if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
		return -1
	}
	return r
}

// ListDropped returns the paths of before that after lacks. A directory of a sparse index stands for all below it.
func ListDropped(before, after []IndexEntry) (dropped []string) {
	if slices.EqualFunc(before, after, func(a, b IndexEntry) bool { return a.Path == b.Path }) {
		return nil
	}
	kept := make(map[string]bool, len(after))
	for _, entry := range after {
		kept[entry.Path] = true
	}
	for _, entry := range before {
		isKept := kept[entry.Path] || strings.HasSuffix(entry.Path, "/")
		for end := len(entry.Path) - 1; end > 0 && !isKept; end-- {
			isKept = entry.Path[end] == '/' && kept[entry.Path[:end+1]]
		}
		if !isKept {
			dropped = append(dropped, entry.Path)
		}
	}
	return dropped
}
