package sandbox

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

// planJournals decides where the guard stores the journals of the sandbox's commands.
func (s *Sandbox) planJournals() {
	if !s.spec.Journal || !s.filterOptions.Write {
		return
	}
	root := cmp.Or(hostgit.FindTop(s.spec.Dir), s.spec.Dir)
	s.journals.Header.Root = root
	if store := PersistentJournals.Load(); store != nil {
		s.journals.Prefix, s.journals.Header.Command = journal.GetRunPrefix(store.Dir, root, time.Now()), store.Command
	} else {
		s.journals.Prefix = s.stateDir + "-journal-"
	}
}

// createJournal creates the directory of the command's journal, before the command starts.
func (p *Process) createJournal() {
	s := p.sandbox
	if s.journals.Prefix == "" {
		return
	}
	dir := s.journals.GetDir(guard.CommandID(p.commandID))
	if os.Mkdir(dir, 0o700) == nil { // without the directory, the summary says that the journal is incomplete
		_ = os.Chmod(dir, 0o700)
	}
	if run := s.worker.RunDir; PersistentJournals.Load() == nil && run.Retain() {
		p.releaseJournal = s.factory.addCleanup(func() {
			_ = rundir.RemoveAll(dir) // otherwise the cleanup process removes it
			run.Release()
		})
	}
}

// finishJournal ends the recording of a command that has exited. It returns nil without Config.Journal.
func (p *Process) finishJournal() *Journal {
	s := p.sandbox
	if !s.spec.Journal {
		return nil
	} else if s.journals.Prefix == "" { // the command could write nothing
		return new(Journal)
	}
	id := guard.CommandID(p.commandID)
	if s.Err() == nil {
		_ = s.guard.FinishJournal(id) // Read recovers the journal of a guard that has died
	}
	var markers []string
	for _, claim := range s.spec.Claims {
		for _, name := range append(slices.Collect(maps.Keys(claim.Files)), claim.Marker) {
			markers = append(markers, filepath.Join(claim.Dir, name))
		}
	}
	result := &Journal{Dir: s.journals.GetDir(id)}
	var err error
	result.Summary, err = journal.Read(result.Dir, markers)
	result.IsIncomplete = result.IsIncomplete || err != nil
	if result.IsEmpty() && p.releaseJournal != nil {
		p.releaseJournal()
	}
	return result
}

// addCleanup has Close call cleanup. The function that it returns calls cleanup earlier.
func (f *Factory) addCleanup(cleanup func()) (runNow func()) {
	once := sync.OnceFunc(cleanup)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cleanups == nil { // Close has run
		return once
	}
	f.cleanups[&once] = true
	return func() {
		once()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.cleanups, &once)
	}
}

func isInJournalStore(path string) bool {
	return slices.ContainsFunc(host.ListJournalDirs(), func(dir string) bool { return paths.IsWithin(path, paths.ResolveExisting(dir)) })
}
