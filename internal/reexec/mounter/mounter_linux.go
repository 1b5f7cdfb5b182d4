package mounter

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"unsafe"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
)

// Capabilities names what a mounter needs from bubblewrap. It passes none of them on.
var Capabilities = []string{"CAP_SYS_ADMIN", "CAP_SETPCAP", "CAP_DAC_READ_SEARCH"}

const capSysAdmin, capSetPCap, capDACReadSearch = 21, 8, 2

// Every init runs on the main thread, which stays locked. That matters, since
// a mount namespace and capabilities belong to a thread.
func init() {
	if _, launcher := launchid.GetCurrent(); launcher || !launchid.HasRole(Role) {
		return
	}
	err := setUpSandbox()
	_, _ = syscall.Write(2, []byte("srtkit mounter: "+err.Error()+"\n"))
	syscall.Exit(1)
}

// setUpSandbox returns only if it fails.
func setUpSandbox() error {
	plan := os.NewFile(PlanFD, "plan")
	data, err := io.ReadAll(plan)
	if err != nil {
		return err
	}
	_ = plan.Close()
	steps, err := checkNamespaces(decodeSteps(data))
	if err != nil {
		return err
	}
	// For a user other than root, bubblewrap ends in a second user namespace,
	// which has no rights over the mounts of the first.
	if syscall.Mount("", "/", "", syscall.MS_SLAVE, "") != nil {
		if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
	}
	if err := applySteps(steps); err != nil {
		return err
	}
	if err := dropCapabilities(); err != nil {
		return err
	}
	env := slices.DeleteFunc(syscall.Environ(), func(entry string) bool { return entry == launchid.RoleVar+"="+Role })
	env = append(env, launchid.RoleVar+"=agent")
	if withoutHelper := os.Args[1] == os.Args[0]; withoutHelper {
		err = runAsInit(env)
	} else {
		err = syscall.Exec(os.Args[1], os.Args[1:], env)
	}
	return &os.PathError{Op: "exec", Path: os.Args[1], Err: err}
}

// checkNamespaces executes the leading CheckNamespace steps, and returns the rest. Without them, a bwrap that
// creates no namespace would let a root caller mount on the host.
func checkNamespaces(steps []Step) (rest []Step, err error) {
	for range Namespaces {
		if len(steps) == 0 || steps[0].Action != CheckNamespace {
			return nil, errors.New("check namespaces: the mount steps do not name the caller's namespaces")
		}
		own, err := os.Readlink(steps[0].Path)
		if err != nil {
			return nil, err
		}
		if own == steps[0].Target {
			return nil, errors.New("bwrap has left the sandbox in the caller's namespace " + own)
		}
		steps = steps[1:]
	}
	return steps, nil
}

// runAsInit replaces srt's helper as PID 1: it starts the agent, reaps orphans, and exits with the agent's
// status. It returns only if the agent cannot be started.
func runAsInit(env []string) error {
	// This process has no seccomp filter, and its other threads can still mount.
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return errno
	}
	const controlFD = 3
	agent, err := syscall.ForkExec(os.Args[1], os.Args[1:], &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2, controlFD}})
	if err != nil {
		return err
	}
	_ = syscall.Close(controlFD)
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM) // a command's pkill may find it
	for {
		var status syscall.WaitStatus
		if ended, _ := syscall.Wait4(-1, &status, 0, nil); ended == agent {
			syscall.Exit(status.ExitStatus())
		}
	}
}

func dropCapabilities() error {
	var dropped uint32
	for _, capability := range []uintptr{capSysAdmin, capDACReadSearch, capSetPCap} {
		dropped |= 1 << capability
		if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return os.NewSyscallError("prctl", errno)
		}
	}
	const version3 = 0x20080522
	header := [2]uint32{version3, 0}
	var sets [6]uint32 // effective, permitted and inheritable; then the same for capabilities from 32 up
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	for i := range 3 {
		sets[i] &^= dropped // the kernel drops them from the ambient set too
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	}
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}
