package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The files in a stored journal's directory, besides the backups.
const (
	logName        = "log"
	finishedName   = "finished"   // exists once recording has ended, and holds the journal's size
	incompleteName = "incomplete" // exists while the log lacks some changes
	undoingName    = "undoing"    // exists once an undo has begun to change files
	displacedName  = "displaced"  // holds copies of the uncertain files that an undo has replaced
)

const (
	logMagic      = "srtkit-journal"
	formatVersion = 1 // the newest; every earlier version must stay readable

	heartbeatInterval = 250 * time.Millisecond
	logReserveSize    = 64 << 10 // allocated ahead, so that a full disk still takes this much of the log
)

// A logWriter appends the rows that have changed. Its methods accept nil.
type logWriter struct {
	dir     string
	fd      int
	files   []*file
	entries []*entry
	buffer  []byte // encoded, and not yet written

	size, allocatedSize int64
	heartbeat           time.Time
	isBehind            bool // a write has failed, and buffer holds the rest
	isIncomplete        bool // a change was never recorded
}

func (l *logWriter) queueFile(f *file) {
	if l != nil && !f.isQueued {
		f.isQueued, l.files = true, append(l.files, f)
	}
}

func (l *logWriter) queueEntry(e *entry) {
	if l != nil && !e.isQueued {
		e.isQueued, l.entries = true, append(l.entries, e)
	}
}

func (l *logWriter) hasQueued() bool { return l != nil && len(l.files)+len(l.entries) > 0 }

// flush writes the queued rows as one batch, which ends in an empty line.
func (l *logWriter) flush() {
	if l == nil {
		return
	}
	if l.hasQueued() {
		for _, f := range l.files {
			l.buffer, f.isQueued = appendFile(l.buffer, f), false
		}
		for _, e := range l.entries {
			l.buffer, e.isQueued = appendEntry(l.buffer, e), false
		}
		l.buffer, l.files, l.entries = append(l.buffer, '\n'), l.files[:0], l.entries[:0]
	}
	if len(l.buffer) == 0 {
		return
	}
	if end := l.size + int64(len(l.buffer)); end+logReserveSize/2 > l.allocatedSize {
		l.allocatedSize = end + logReserveSize
		_ = unix.Fallocate(l.fd, unix.FALLOC_FL_KEEP_SIZE, l.size, l.allocatedSize-l.size) // the write reports a lack of space
	}
	count, _ := unix.Pwrite(l.fd, l.buffer, l.size)
	l.size += int64(max(0, count))
	if count > 0 {
		l.buffer = l.buffer[:copy(l.buffer, l.buffer[count:])]
	}
	if isBehind := len(l.buffer) > 0; isBehind != l.isBehind {
		l.isBehind = isBehind
		l.updateMarker()
	}
}

func (l *logWriter) markIncomplete() {
	if l != nil && !l.isIncomplete {
		l.isIncomplete = true
		l.updateMarker()
	}
}

// updateMarker uses an empty file, which needs no block of a full disk.
func (l *logWriter) updateMarker() {
	if l.isBehind || l.isIncomplete {
		_ = unix.Mknod(l.dir+"/"+incompleteName, unix.S_IFREG|0o600, 0) // nothing else could be written either
	} else {
		_ = unix.Unlink(l.dir + "/" + incompleteName)
	}
}

// updateHeartbeat sets the log's modification time, which tells a recovery when the recording process was last alive.
func (l *logWriter) updateHeartbeat(now time.Time) {
	if l != nil && now.Sub(l.heartbeat) >= heartbeatInterval {
		l.heartbeat = now
		_ = unix.Futimes(l.fd, nil) // without it, a recovery only reports more conflicts
	}
}

func appendNumbers(row []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		row = strconv.AppendInt(append(row, ' '), number, 10)
	}
	return row
}

func appendText(row []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return strconv.AppendQuote(append(row, ' '), text)
	}
	return append(append(append(row, ' ', '"'), text...), '"') // AppendQuote is several times slower
}

func appendHeader(row []byte, header Header) []byte {
	return append(appendText(appendText(appendNumbers(append(row, logMagic...), formatVersion), header.Root), header.Command), "\n\n"...)
}

func appendFile(row []byte, f *file) []byte {
	row = appendNumbers(append(row, "file"...), int64(f.id), int64(f.flags), int64(f.inode.device), int64(f.inode.number), int64(f.checksum))
	for _, m := range []*metadata{&f.before, &f.after} {
		seconds, nanoseconds := m.modTime.Unix()
		row = appendText(appendNumbers(row, int64(m.mode), int64(m.uid), int64(m.gid), m.size, seconds, nanoseconds), m.attributes)
	}
	return append(appendText(row, f.target), '\n')
}

// The stored flags of an entry.
const pendingFlag, conflictFlag = 1, 2

func appendEntry(row []byte, e *entry) []byte {
	var numbers [3]int64
	for i, f := range []*file{e.before, e.after} {
		if f != nil {
			numbers[i] = int64(f.id)
		}
	}
	if e.isPending {
		numbers[2] |= pendingFlag
	}
	if e.isConflict {
		numbers[2] |= conflictFlag
	}
	return append(appendNumbers(appendText(append(row, "path"...), e.path), numbers[:]...), '\n')
}

// A rowParser reads the fields of one row, and keeps the first error.
type rowParser struct {
	rest string
	err  error
}

func (p *rowParser) readWord() (word string) {
	word, p.rest, _ = strings.Cut(p.rest, " ")
	return word
}

func (p *rowParser) readNumber() int64 {
	number, err := strconv.ParseInt(p.readWord(), 10, 64)
	p.err = cmp.Or(p.err, err)
	return number
}

func (p *rowParser) readText() string {
	if rest, isEmpty := strings.CutPrefix(p.rest, `""`); isEmpty {
		p.rest = strings.TrimPrefix(rest, " ")
		return ""
	}
	quoted, err := strconv.QuotedPrefix(p.rest)
	p.rest, p.err = strings.TrimPrefix(p.rest[len(quoted):], " "), cmp.Or(p.err, err)
	text, _ := strconv.Unquote(quoted)
	return text
}

func (p *rowParser) readMetadata() metadata {
	m := metadata{mode: uint32(p.readNumber()), uid: uint32(p.readNumber()), gid: uint32(p.readNumber()), size: p.readNumber()}
	m.modTime, _ = unix.TimeToTimespec(time.Unix(p.readNumber(), p.readNumber())) // it was a Timespec
	m.attributes = p.readText()
	return m
}

// parseLog fills in j from the complete batches of a log, and returns their size.
func (j *Journal) parseLog(data []byte) (header Header, size int, err error) {
	size = bytes.LastIndex(data, []byte("\n\n")) + 2
	if size == 1 {
		return header, 0, os.ErrNotExist // the first batch precedes the first change
	}
	lineNumber := 0
	for line := range strings.SplitSeq(string(data[:size]), "\n") {
		lineNumber++
		p := &rowParser{rest: line}
		switch kind := p.readWord(); {
		case lineNumber == 1 && kind == logMagic:
			if version := p.readNumber(); version > formatVersion {
				return header, 0, fmt.Errorf("the log has format version %d, which needs a newer srtkit", version)
			}
			header = Header{p.readText(), p.readText()}
		case lineNumber > 1 && kind == "file":
			j.parseFile(p)
		case lineNumber > 1 && kind == "path":
			j.parseEntry(p)
		case lineNumber == 1 || line != "":
			p.err = fmt.Errorf("unexpected row type %.20q", kind)
		}
		if p.err != nil {
			return header, 0, fmt.Errorf("line %d of the log is damaged: %w", lineNumber, p.err)
		}
	}
	return header, size, nil
}

func (j *Journal) parseFile(p *rowParser) {
	id := p.readNumber()
	if id == int64(len(j.files))+1 {
		j.files = append(j.files, &file{id: int(id)})
	}
	f := j.getFile(p, id)
	if f == nil {
		p.err = cmp.Or(p.err, errors.New("the file number is 0"))
		return
	}
	f.flags, f.inode, f.checksum = fileFlags(p.readNumber()), inodeKey{uint64(p.readNumber()), uint64(p.readNumber())}, uint64(p.readNumber())
	f.before, f.after, f.target = p.readMetadata(), p.readMetadata(), p.readText()
}

// getFile returns nil for the id 0.
func (j *Journal) getFile(p *rowParser, id int64) *file {
	if id < 0 || id > int64(len(j.files)) {
		p.err = cmp.Or(p.err, fmt.Errorf("file %d is not defined", id))
	} else if id > 0 {
		return j.files[id-1]
	}
	return nil
}

func (j *Journal) parseEntry(p *rowParser) {
	name := p.readText()
	if !path.IsAbs(name) || path.Clean(name) != name {
		p.err = cmp.Or(p.err, fmt.Errorf("the path %.200q is not absolute and clean", name))
	}
	e := cmp.Or(j.entries[name], &entry{path: name})
	j.entries[name], e.before = e, j.getFile(p, p.readNumber())
	j.setAfter(e, j.getFile(p, p.readNumber()))
	flags := p.readNumber()
	e.isPending, e.isConflict = flags&pendingFlag != 0, flags&conflictFlag != 0
}
