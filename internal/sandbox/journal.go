package sandbox

import (
	"sync/atomic"

	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Journal is the finished journal of one command.
type Journal struct {
	journal.Summary
	Dir string // it has been removed if the Summary is empty
}

// A JournalStore is where journals outlive their process.
type JournalStore struct {
	Dir     string // one of host.ListJournalDirs
	Command string // for their headers
}

// These are for a program that runs one command, and apply to all of the process's sandboxes.
var (
	// PersistentJournals, if not nil, replaces the runtime directory as the location of journals.
	PersistentJournals atomic.Pointer[JournalStore]

	// AccessObserver, if not nil, is called for each access that Config.Record sees. It must not block.
	AccessObserver atomic.Pointer[func(action violation.Action, target string)]
	// DenialObserver, if not nil, is called for each denial, including the repeats that a Result omits. It must not block.
	DenialObserver atomic.Pointer[func(settings.Violation)]
)
