//go:build linux || darwin

package rundir

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// The cleanup process is also the guard's. Package guardproc takes it over, and calls ServeCleanup.
const (
	Role      = "guard"               // its launchid.RoleVar
	ControlFD = 3                     // its socket to the caller
	dirVar    = "SRTKIT_INTERNAL_DIR" // the caller's Dir.Path
)

// A cleanupProcess is the caller's handle on the cleanup process.
type cleanupProcess struct {
	process *os.Process
	updates *os.File // its stdin; EOF starts the cleanup
	control int      // NoFD once it has been taken
	onExit  func()
}

// startCleanup must be called with cleanupMu held, or before d is shared.
func (d *Dir) startCleanup() error {
	updates, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer updates.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return errors.Join(err, w.Close())
	}
	defer null.Close()
	pair, err := wire.NewSocketPair()
	if err != nil {
		return errors.Join(err, w.Close())
	}
	control := os.NewFile(uintptr(pair[1]), "guard control")
	defer control.Close()
	d.cleanup = cleanupProcess{updates: w, control: pair[0]}
	// Some of the program's own init functions run there first, so it gets the environment and directory that they expect.
	own := append(launchid.GetLoaderEnv(), launchid.RoleVar+"="+Role, dirVar+"="+d.Path)
	getName := func(entry string) string { return entry[:slices.Index([]byte(entry), '=')+1] }
	env := append(slices.DeleteFunc(syscall.Environ(), func(entry string) bool {
		return slices.ContainsFunc(own, func(other string) bool { return getName(other) == getName(entry) })
	}), own...)
	defer relaxTimers()()
	d.cleanup.process, err = os.StartProcess(launchid.GetExecutable(), []string{"srtkit-guard"}, &os.ProcAttr{
		Env: env, Files: []*os.File{updates, null, null, control}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	for group := range d.groups {
		d.cleanup.sendUpdate(group)
	}
	return err
}

// stopAndWait has the process clean up and exit, and reports whether it did.
func (p *cleanupProcess) stopAndWait() bool {
	defer func() { *p = cleanupProcess{control: wire.NoFD} }()
	p.sendUpdate(releaseUpdate)
	_ = p.updates.Close() // nil is harmless
	if p.updates != nil && p.control != wire.NoFD {
		_ = syscall.Close(p.control)
	}
	if p.process == nil {
		return false
	}
	state, err := p.process.Wait()
	if p.onExit != nil {
		p.onExit()
	}
	return err != nil || state.Success()
}

// An update is a process group ID to register, its negation to unregister it, or releaseUpdate.
const releaseUpdate = 0

func (p *cleanupProcess) sendUpdate(n int) {
	_, _ = p.updates.Write([]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}) // the caller also kills the group itself
}

// TakeControl returns the socket of the cleanup process, which the caller must close. onExit is called once
// the process has been waited for. A further call says that the process has failed, and replaces it.
func (d *Dir) TakeControl(onExit func()) (fd int, err error) {
	d.cleanupMu.Lock()
	defer d.cleanupMu.Unlock()
	if d.cleanup.control == wire.NoFD {
		if d.cleanup.process != nil {
			_ = d.cleanup.process.Kill() // or it would remove the directory
		}
		d.cleanup.stopAndWait()
		if err := d.startCleanup(); err != nil {
			d.cleanup.stopAndWait()
			return wire.NoFD, err
		}
	}
	fd, d.cleanup.control, d.cleanup.onExit = d.cleanup.control, wire.NoFD, onExit
	return fd, nil
}

// RegisterGroup has the cleanup process kill a process group if this process dies before it
// calls the returned function.
func (d *Dir) RegisterGroup(group int) (done func()) {
	d.cleanupMu.Lock()
	defer d.cleanupMu.Unlock()
	d.groups[group] = true
	d.cleanup.sendUpdate(group)
	return func() {
		d.cleanupMu.Lock()
		defer d.cleanupMu.Unlock()
		delete(d.groups, group)
		d.cleanup.sendUpdate(-group)
	}
}
