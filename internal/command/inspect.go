//go:build linux || darwin

package command

import (
	"errors"
	"os/exec"
	"runtime"
	"sync"
	"weak"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// results holds each result for the lifetime of its Cmd. A rebuilt Cmd is identified
// only by its process ID, so the latest 256 of those are kept.
var results struct {
	byCmd sync.Map // weak.Pointer[exec.Cmd] to *result

	sync.Mutex
	next  int
	byPID [256]struct {
		pid int
		*result
	}
}

func storeResult(cmd *exec.Cmd, j *job) {
	key := weak.Make(cmd)
	results.byCmd.Store(key, j.result)
	runtime.AddCleanup(cmd, func(key weak.Pointer[exec.Cmd]) { results.byCmd.Delete(key) }, key)
}

func storeResultByPID(pid int, j *job) {
	results.Lock()
	defer results.Unlock()
	slot := &results.byPID[results.next%len(results.byPID)]
	slot.pid, slot.result = pid, j.result
	results.next++
}

func findResult(cmd *exec.Cmd) *result {
	if r, ok := results.byCmd.Load(weak.Make(cmd)); ok {
		return r.(*result)
	}
	if _, ours := launchid.Parse(cmd.Path); !ours || cmd.ProcessState == nil {
		return nil
	}
	results.Lock()
	defer results.Unlock()
	for i := results.next - 1; i >= max(0, results.next-len(results.byPID)); i-- {
		if slot := results.byPID[i%len(results.byPID)]; slot.pid == cmd.ProcessState.Pid() {
			return slot.result
		}
	}
	return nil
}

// Inspect returns the report of a command that has been waited for.
func Inspect(cmd *exec.Cmd) sandbox.Result {
	r := findResult(cmd)
	switch {
	case r == nil && cmd.Err != nil:
		return sandbox.Result{Err: cmd.Err}
	case r == nil:
		return sandbox.Result{Err: errors.New("srtexec: no sandbox has run this command")}
	case cmd.ProcessState != nil:
		<-r.done // a killed launcher exits before its job finishes
	}
	select {
	case <-r.done:
		return r.report
	default:
		return sandbox.Result{Err: errors.New("srtexec: Inspect was called before Wait")}
	}
}
