//go:build linux || darwin

package worker

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Worker is a Node process and the state that its sandboxes share.
type Worker struct {
	*process
	RunDir *rundir.Dir

	Verified atomic.Bool // it has run a sandbox, so the host is not blocked

	pool                *Pool
	spec                Spec
	key                 Key
	tmp                 string
	files               []string // what srt keeps in tmp, after Init
	token               string   // that clients give the proxy; "" if srt is to choose it
	httpPort, socksPort int      // after Init
	cache               *responseCache
	isLazy              bool     // Node starts only when it is first needed
	protectedNames      []string // after Init
	wroteFetch          sync.Once
	fetchErr            error

	starting      *step
	launching     *step
	initializing  *step
	abort         context.CancelFunc // ends the start
	wrapSemaphore chan struct{}      // serializes wraps, which use the process's working directory

	// The pool's lock guards these.
	users int
	idle  *time.Timer
}

func newWorker(p *Pool, spec Spec, key Key) *Worker {
	ctx, abort := context.WithCancel(context.Background())
	w := &Worker{pool: p, spec: spec, key: key, abort: abort, wrapSemaphore: make(chan struct{}, 1)}
	w.wrapSemaphore <- struct{}{}
	w.starting = newStep(func() error { return w.startWorker(ctx) })
	w.launching = newStep(func() error { return w.launchIfLazy(ctx) })
	w.initializing = newStep(w.initializeProxy)

	return w
}

// A step is an operation that runs once per worker. Each caller may cancel its own wait for it.
type step struct {
	begin func()
	done  chan struct{}
	err   error // after done
}

func newStep(do func() error) *step {
	s := &step{done: make(chan struct{})}
	s.begin = sync.OnceFunc(func() {
		go func() {
			defer close(s.done)
			s.err = do()
		}()
	})
	return s
}

func (s *step) waitUntilDone(ctx context.Context) error {
	s.begin()
	select {
	case <-s.done:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AcquireRunDir returns the process's runtime directory, which the caller must Release.
func AcquireRunDir() (run *rundir.Dir, err error) {
	parent, name := rundir.GetRoot()
	resolved, err := paths.ResolveDir(parent)
	if err == nil {
		run, err = rundir.Acquire(filepath.Join(resolved, name))
	}
	if err != nil {
		return nil, host.WrapAsBlocked(settings.RuntimeDirUnusable, "mkdir "+filepath.Join(parent, name), err)
	}
	return run, nil
}

func (w *Worker) startWorker(ctx context.Context) (err error) {
	w.RunDir, err = AcquireRunDir()
	if err != nil {
		return err
	}
	w.tmp, err = w.RunDir.MakeSubdir()
	if err != nil {
		return host.WrapAsBlocked(settings.RuntimeDirUnusable, "mkdir "+w.tmp, err)
	}
	var debug io.Writer
	if w.spec.Debug != nil {
		debug = *w.spec.Debug
	}
	w.cache = newResponseCache(w.spec, w.key)
	w.process = newProcess(debug)
	// After a worker has died, only starting Node shows whether it still works.
	w.isLazy = !w.pool.sawDeath.Load() && loadCached(w.cache, "hello", &w.Info)
	w.CLI = w.spec.CLIs[0]
	if !w.isLazy {
		w.process, err = startProcess(ctx, w.spec.CLIs, w.RunDir, w.tmp, debug)
		if err != nil {
			return err
		}
		if !w.IsKnown() || w.CLI != w.spec.CLIs[0] {
			w.cache = nil
		}
		storeCached(w.cache, "hello", w.Info)
	}
	if w.cache != nil {
		w.token = generateRandomHex(16)
	}
	go func() {
		<-w.dead
		if ctx.Err() == nil {
			w.pool.sawDeath.Store(true)
		}
		w.pool.stopIdle(func(other *Worker) bool { return other == w })
	}()
	return nil
}

func (w *Worker) launchIfLazy(ctx context.Context) error {
	if !w.isLazy {
		return nil
	}
	_, err := w.startNode(ctx, w.CLI, w.RunDir, w.tmp)
	return err
}

// Retain adds a user to the worker if it is still usable, and reports whether it did.
func (w *Worker) Retain() bool {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	isUsable := slices.Contains(w.pool.workers, w) && w.isUsable()
	if isUsable {
		w.users++
	}
	return isUsable
}

// isUsable reports whether the worker may take another user.
func (w *Worker) isUsable() bool {
	switch {
	case !isClosed(w.starting.done):
		return true
	case w.starting.err != nil || isClosed(w.dead) || w.stalled.Load():
		return false
	case !paths.Exists(w.tmp):
		// Its sandboxes have lost their proxy and TMPDIR, and would see the files of the next worker.
		w.killGroup()
		w.abort()
		w.launching.begin() // a lazy worker is marked dead by this step
		return false
	case !isClosed(w.initializing.done):
		return true
	}
	// A /tmp cleaner may have removed only the proxy's socket.
	return w.initializing.err == nil && !slices.ContainsFunc(w.files, func(file string) bool { return !paths.Exists(file) })
}

// recordProxyFiles stores the paths of the files that srt has created for its proxy.
func (w *Worker) recordProxyFiles() {
	entries, _ := os.ReadDir(w.tmp)
	for _, entry := range entries {
		w.files = append(w.files, filepath.Join(w.tmp, entry.Name()))
	}
}

// releaseResources stops a worker that has no users, and removes its directory.
func (w *Worker) releaseResources() {
	w.idle.Stop()
	w.abort()
	if w.starting.waitUntilDone(context.Background()) == nil && w.launching.waitUntilDone(context.Background()) == nil {
		w.stopAndWait()
	}
	if w.RunDir != nil {
		_ = os.RemoveAll(w.tmp) // else the cleanup process will
		w.RunDir.Release()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
