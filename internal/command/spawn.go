//go:build linux || darwin

package command

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/reexec/tty"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// startEarly starts a command in an instance, or in a pooled sandbox, while its launcher is still loading, if the
// system lets the caller duplicate the launcher's descriptors.
func (j *job) startEarly(pid int, numbers []int) {
	if j.broker.instance == nil && !j.sandbox.IsIdle() {
		return // a fresh sandbox is still starting
	}
	if j.passesFiles {
		return // closing a copy would drop the caller's locks
	}
	files := copyDescriptors(pid, numbers)
	// The launcher closes its descriptors only once the command has started, and then
	// spawnOnce does nothing. A terminal requires the launcher's connection.
	if len(files) == len(numbers) && listTerminals(files) == nil {
		j.spawnOnce(nil, guardproc.Files{ByNumber: files})
	} else {
		closeFiles(files)
	}
}

func closeFiles(files map[int]int) { wire.CloseAll(slices.Collect(maps.Values(files))) }

func listTerminals(files map[int]int) (numbers []int) {
	for number := range 3 {
		if fd, ok := files[number]; ok && tty.IsTerminal(fd) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// spawnOnce starts the command, unless that has been tried, and closes files.
func (j *job) spawnOnce(launcher *wire.Conn, files guardproc.Files) {
	defer closeFiles(files.ByNumber)
	j.spawning.Do(func() { j.process, j.spawnErr = j.spawnCommand(launcher, files) })
}

// spawnCommand starts the command with its own pty in place of the caller's
// terminal, and with proxy descriptors in place of the host's files.
func (j *job) spawnCommand(launcher *wire.Conn, given guardproc.Files) (*sandbox.Process, error) {
	files := given.ByNumber
	c, terminals := j.command, listTerminals(files)
	c.Context = j.ctx
	c.Files = guardproc.Files{ByNumber: maps.Clone(files), Wrapped: given.Wrapped, Private: j.privatePipes}
	maps.DeleteFunc(c.Files.ByNumber, func(number, _ int) bool { return number >= j.fileCount })
	onTerminal := slices.Clone(terminals)
	for number, fd := range c.Files.ByNumber {
		if number > 2 && terminals != nil && isSameFile(fd, files[terminals[0]]) {
			onTerminal = append(onTerminal, number)
		}
	}
	maps.DeleteFunc(c.Files.ByNumber, func(number, _ int) bool { return slices.Contains(onTerminal, number) })

	var err error
	j.proxies, err = j.sandbox.MakeProxies(j.ctx, &c.Files)
	defer j.proxies.CloseDescriptors()
	if err != nil {
		return nil, err
	}
	if terminals != nil {
		master, slave, err := j.sandbox.OpenTerminal()
		if err != nil {
			return nil, err
		}
		defer wire.CloseAll([]int{master, slave})
		for _, number := range onTerminal {
			c.Files.ByNumber[number] = slave
		}
		c.Controlling, j.hasTerminal = true, true
		j.restoreTerminal = copyTerminalModes(slave, files[terminals[0]], terminals)
		_ = launcher.Send(&wire.UseTerminal{Master: master}) // a dead launcher is detected later
	}
	process, err := j.sandbox.Spawn(c)
	j.started = time.Now()
	return process, err
}

func isSameFile(a, b int) bool {
	var first, second syscall.Stat_t
	return syscall.Fstat(a, &first) == nil && syscall.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}
