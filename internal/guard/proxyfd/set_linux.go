package proxyfd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
)

// A Sandbox describes the sandbox that receives the proxy descriptors.
type Sandbox struct {
	Root     int          // "/" as commands see it
	Guard    *guard.Guard // nil if it has none
	Canceled <-chan struct{}
}

// A Set holds the proxy descriptors of one command. The zero value is empty. Call its methods from one goroutine at a time, in
// declaration order.
type Set struct {
	proxies []*proxy
	settled bool
}

// A proxy replaces one open file description. Each pointer may be nil.
type proxy struct {
	passed      passedFile
	commandFile *os.File // what the command gets, if not the same descriptor
	offset      *offsetTracker
	output      *outputCopier
	input       *inputCopier
}

// Replace substitutes proxy descriptors in files, which maps the command's descriptor numbers to this process's. private lists
// the numbers of pipes that nothing else uses. The caller still closes the replaced descriptors.
func (s *Set) Replace(sandbox Sandbox, files map[int]int, private []int) error {
	var all []passedFile
	for _, number := range slices.Sorted(maps.Keys(files)) {
		g, err := inspectDescriptor(number, files[number])
		if err != nil {
			return err
		}
		all = append(all, g)
	}
	for _, g := range all {
		if g.isHarmless() || slices.Contains(private, g.number) || g.hasBothEnds(all) {
			continue
		}
		i := slices.IndexFunc(s.proxies, func(made *proxy) bool { return made.canServe(g) })
		if i < 0 {
			i = len(s.proxies)
			s.proxies = append(s.proxies, &proxy{passed: g})
			if err := s.proxies[i].open(sandbox); err != nil {
				return fmt.Errorf("cannot pass %s: %w", g, err)
			}
		}
		if inside := s.proxies[i].commandFile; inside != nil {
			files[g.number] = int(inside.Fd())
		}
	}
	return nil
}

// canServe reports whether g can share the proxy s. Writers of one file share a pipe, which preserves the order of their
// output, and so do readers of one pipe.
func (s *proxy) canServe(g passedFile) bool {
	onlyDrains, onlyFeeds := s.output != nil && s.input == nil, s.input != nil && s.output == nil
	return s.passed.isSameInode(g.stat) && (onlyDrains && g.isOutput() || onlyFeeds && !g.isWritable() || guard.IsSameOpenFile(s.passed.fd, g.fd))
}

func (s *proxy) open(sandbox Sandbox) error {
	g := s.passed
	switch {
	case g.flags&unix.O_PATH != 0 || g.hasType(unix.S_IFDIR):
		s.commandFile = g.reopenInSandbox(sandbox, g.flags&unix.O_PATH)
		if s.commandFile == nil {
			return errors.New("the sandbox cannot see it; add it to allowRead")
		}
		return nil
	case g.hasType(unix.S_IFREG):
		return s.openRegular(sandbox)
	case g.hasType(unix.S_IFIFO):
		s.commandFile = g.reopenFIFO(sandbox)
	}
	switch {
	case s.commandFile != nil:
		return nil
	case g.isOutput():
		return s.openOutputPipe()
	case !g.isWritable() || g.number == 0:
		return s.openInputPipe()
	}
	return s.openSocketPair()
}

func (s *proxy) openRegular(sandbox Sandbox) (err error) {
	g := s.passed
	if g.isGranted(sandbox) {
		return nil
	}
	visible := g.reopenInSandbox(sandbox, unix.O_RDONLY)
	// The file itself would let a log be truncated, and hidden output be read back.
	if g.isWritable() && !g.isAppend() && (visible != nil || !g.isOutput()) && sandbox.Guard != nil && sandbox.Guard.ProtectAttributes(g.stat) {
		_ = visible.Close() // nil is harmless
		return nil
	}
	if g.isOutput() {
		_ = visible.Close()
		return s.openOutputPipe()
	}
	s.commandFile = visible
	if g.isWritable() && g.number != 0 {
		return errors.New("without the guard, a file that is open for reading and writing must lie under allowWrite")
	}
	if s.commandFile == nil {
		s.commandFile, err = createSealedCopy(g, sandbox.Canceled)
	}
	if err == nil {
		s.offset, err = trackOffset(g, s.commandFile)
	}
	return err
}

func (s *proxy) openOutputPipe() error {
	ours, theirs, err := makePipe(false)
	if err == nil {
		s.commandFile = theirs
		s.output, err = startOutputCopier(s.passed, ours)
	}
	return err
}

func (s *proxy) openInputPipe() error {
	ours, theirs, err := makePipe(true)
	if err == nil {
		forbidWrites(ours)
		s.commandFile = theirs
		s.input, err = startInputCopier(s.passed, ours)
	}
	return err
}

func (s *proxy) openSocketPair() error {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := splitPair(fds)
	s.commandFile = theirs
	second, err := unix.FcntlInt(uintptr(ours), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(ours)
		return os.NewSyscallError("dup", err)
	}
	var feedErr error
	s.output, err = startOutputCopier(s.passed, ours)
	s.input, feedErr = startInputCopier(s.passed, second)
	return errors.Join(err, feedErr)
}

// CloseCommandFiles is called once the command has received its descriptors, or has failed to start.
func (s *Set) CloseCommandFiles() {
	for _, made := range s.proxies {
		_ = made.commandFile.Close() // nil is harmless
	}
}

// Flush is called after the command has exited. It flushes the output to the caller's files, and reports output that could not
// be written. Once giveUp is closed, it no longer waits for a FIFO or a device.
func (s *Set) Flush(giveUp <-chan struct{}) (err error) {
	if s.settled {
		return nil
	}
	s.settled = true
	for _, made := range s.proxies {
		failure := cmp.Or(made.input.stop(), made.output.flush(giveUp))
		made.offset.restoreOffset()
		if err == nil && failure != nil {
			err = fmt.Errorf("%s: %w", made.passed, failure)
		}
	}
	return err
}

// Wait stores the output of the command's background children, until they
// close their descriptors or cancel is closed.
func (s *Set) Wait(cancel <-chan struct{}) {
	for _, made := range s.proxies {
		made.output.wait(cancel)
	}
}
