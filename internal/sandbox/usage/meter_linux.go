package usage

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/srtexec/settings"
)

const (
	tick = 10 * time.Millisecond // the unit of CPU time in /proc on every Linux
	// interval is the minimum time between two samples. A large sandbox is sampled less often.
	interval = 5 * time.Millisecond
)

// A Meter reads a sandbox's own /proc, which needs neither root nor a cgroup.
type Meter struct {
	root   string // the sandbox's "/", through a descriptor
	limits settings.Limits

	mu          sync.Mutex
	lastOwn     int               // the highest ID among srt's and srtkit's processes
	running     map[process]int64 // the ticks of each
	ended       int64             // the ticks of the processes that have exited
	peak        settings.Usage
	sampleCount int
	memfdBytes  int64 // memory that is held by descriptors
}

// A process is identified by its start time too, since IDs are reused.
type process struct{ id, started int64 }

// NewMeter measures the processes whose IDs in the sandbox are above lastOwn.
func NewMeter(root *os.File, lastOwn int, limits settings.Limits) *Meter {
	return &Meter{root: "/proc/self/fd/" + strconv.Itoa(int(root.Fd())), lastOwn: lastOwn, limits: limits}
}

// Enforce returns an error when a limit is exceeded, or nil when stop is closed.
func (m *Meter) Enforce(stop <-chan struct{}) error {
	for {
		startTime := time.Now()
		if err := m.Sample(); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(max(interval, min(20*time.Since(startTime), 100*time.Millisecond))):
		}
	}
}

// GetPeak returns the maximum that Sample has measured.
func (m *Meter) GetPeak() settings.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak
}

// Sample measures the sandbox once. It returns an error if a limit is exceeded or cannot be checked.
func (m *Meter) Sample() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	entries, err := os.ReadDir(m.root + "/proc")
	if err != nil {
		return fmt.Errorf("list the sandbox's /proc to measure its usage: %w", err)
	}
	var ticks, reaped, resident int64
	var live []string
	running := map[process]int64{}
	for _, entry := range entries {
		s, ok := m.readStat(entry.Name())
		if !ok {
			continue
		}
		reaped += s.reaped
		if s.id > int64(m.lastOwn) {
			running[s.process] = s.ticks
			ticks += s.ticks
			resident += s.pages * int64(os.Getpagesize())
			live = append(live, entry.Name())
		}
	}
	for p, had := range m.running {
		if _, still := running[p]; !still {
			m.ended += had
		}
	}
	m.running = running
	// A parent that ignores SIGCHLD is never told what its children used.
	now := settings.Usage{CPU: time.Duration(ticks+max(reaped, m.ended)) * tick, PeakMemory: m.measureMemory(live, resident)}
	m.peak = Max(m.peak, now)
	return CheckLimits(m.limits, m.peak, len(live))
}

type stat struct {
	process
	ticks, reaped, pages int64
}

// readStat reads the fields that proc_pid_stat(5) numbers 14 to 17, 22 and 24.
func (m *Meter) readStat(name string) (s stat, ok bool) {
	id, err := strconv.ParseInt(name, 10, 64)
	if err != nil {
		return s, false
	}
	text, _ := os.ReadFile(m.root + "/proc/" + name + "/stat") // it may have ended
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) < 22 {
		return s, false
	}
	field := func(number int) int64 {
		n, _ := strconv.ParseInt(string(fields[number-3]), 10, 64)
		return n
	}
	s = stat{process{id, field(22)}, field(14) + field(15), field(16) + field(17), field(24)}
	if string(fields[0]) == "Z" && field(20) > 1 { // only its first thread has ended
		s.pages = m.sumPSS([]string{name}) / int64(os.Getpagesize())
	}
	return s, true
}

// measureMemory adds the size of /dev/shm and of memfd files to resident.
func (m *Meter) measureMemory(live []string, resident int64) int64 {
	if m.limits.Memory == 0 {
		return resident
	}
	if m.sampleCount%10 == 0 {
		m.memfdBytes = m.measureMemfds(live)
	}
	m.sampleCount++
	held := m.memfdBytes
	var dev unix.Statfs_t
	if unix.Statfs(m.root+"/dev", &dev) == nil {
		held += int64(dev.Blocks-dev.Bfree) * int64(dev.Bsize) //nolint:unconvert // Bsize differs between processors
	}
	if resident+held <= m.limits.Memory {
		return resident + held
	}
	return m.sumPSS(live) + held
}

// sumPSS returns the proportional set size of the processes in live. It is slow, as the kernel visits each page.
func (m *Meter) sumPSS(live []string) (total int64) {
	for _, id := range live {
		threads, _ := os.ReadDir(m.root + "/proc/" + id + "/task")
		for _, thread := range threads { // the first may have ended
			text, err := os.ReadFile(m.root + "/proc/" + id + "/task/" + thread.Name() + "/smaps_rollup")
			if err == nil && len(text) > 0 {
				total += (parseField(text, "Pss:") + parseField(text, "SwapPss:")) << 10
				break
			}
		}
	}
	return total
}

func parseField(text []byte, label string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+label))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	n, _ := strconv.ParseInt(string(digits), 10, 64)
	return n
}

func (m *Meter) measureMemfds(live []string) (total int64) {
	sizes := map[uint64]int64{}
	for _, id := range live {
		dir := m.root + "/proc/" + id + "/fd/"
		descriptors, _ := os.ReadDir(dir)
		for _, fd := range descriptors {
			var stat unix.Stat_t
			if name, _ := os.Readlink(dir + fd.Name()); strings.HasPrefix(name, "/memfd:") && unix.Stat(dir+fd.Name(), &stat) == nil {
				sizes[stat.Ino] = stat.Blocks * 512
			}
		}
	}
	for _, size := range sizes {
		total += size
	}
	return total
}
