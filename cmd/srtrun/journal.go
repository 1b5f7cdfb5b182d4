package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/srtexec"
)

func getJournalStore() string { return paths.ResolveExisting(host.ListJournalDirs()[0]) }

// configureJournal has config record a run in the working tree, if the host can.
func (v *invocation) configureJournal(config *srtexec.Config) {
	config.Journal = !v.NoJournal && !v.IsOnBranch() && sandbox.CheckGuardSupport() == nil
	if !config.Journal {
		return
	}
	store := getJournalStore()
	if !host.CanCreateJournalDir(store) {
		v.journalErr = fmt.Errorf("%s is not writable", store)
	} else {
		v.journalErr = os.MkdirAll(store, 0o700)
	}
	if v.journalErr == nil { // otherwise a temporary journal shows whether there is anything to warn about
		_ = os.Chmod(store, 0o700) // a sandbox that masks the directory may have created it
		journal.RecoverRuns(store)
		sandbox.PersistentJournals.Store(&sandbox.JournalStore{Dir: store, Command: describeCommand(v.Command)})
	}
}

// describeCommand returns the start of a command line.
func describeCommand(args []string) string {
	const maxLength = 60
	line := []rune(strings.Join(strings.Fields(shellword.Quote(args...)), " "))
	if len(line) > maxLength {
		return string(line[:maxLength]) + "..."
	}
	return string(line)
}

// reportJournal warns about what -undo could not restore, and prunes old runs.
func (v *invocation) reportJournal(j *srtexec.Journal) {
	switch {
	case j == nil:
		return
	case v.journalErr != nil && j.Changes() != nil:
		printMessage("this run's changes are not undoable: %v; set XDG_STATE_HOME, or use -no-journal", v.journalErr)
	case j.Err() != nil:
		printMessage("%v", errors.Unwrap(j.Err()))
	}
	journal.Prune(getJournalStore(), time.Now())
}

// useLastRun calls use with the latest run of the project that holds workDir. It goes on to the run before while use returns errEmptyRun.
func useLastRun(workDir string, use func(journal.Run) error) error {
	project := getProjectRoot(workDir)
	keys := []string{paths.MakeKey(project), paths.MakeKey(workDir)} // the run may have removed or created the repository
	for _, run := range slices.Backward(journal.ListRuns(getJournalStore())) {
		if !slices.Contains(keys, run.ProjectKey) {
			continue
		}
		err := use(run)
		if isGone := errors.Is(err, fs.ErrNotExist) && run.ReadHeader() == (journal.Header{}); err != errEmptyRun && !isGone {
			return err
		}
	}
	if err := sandbox.CheckGuardSupport(); err != nil {
		return fmt.Errorf("there is no journal for %s, because the guard cannot run on this host: %w", project, err)
	}
	return fmt.Errorf("there is no journal for %s: no recorded run has changed a file, or all have been undone or pruned", project)
}

var errEmptyRun = errors.New("the run changed nothing")

func describeRun(run journal.Run) string {
	return run.Start.Local().Format(time.DateTime) + " " + run.ReadHeader().Command
}

func undoLastRun(workDir string) error {
	return useLastRun(workDir, func(run journal.Run) error {
		description := describeRun(run)
		result, err := journal.Undo(run.Dir)
		switch {
		case errors.Is(err, journal.ErrConflict):
			return fmt.Errorf("%w\nthe run is %s; revert those paths, or remove %s to keep its changes", err, description, run.Dir)
		case err != nil:
			return fmt.Errorf("undo the run %s: %w", description, err)
		case result.IsEmpty():
			return errEmptyRun
		}
		counts := map[srtexec.ChangeKind]int{}
		for _, change := range result.Changes {
			counts[change.Kind]++
		}
		printMessage("undid %s (it had created %d paths, modified %d and removed %d)", description, counts[srtexec.Created], counts[srtexec.Modified], counts[srtexec.Removed])
		if result.Displaced != "" {
			printMessage("that run was killed with files open; their last versions are in %s", result.Displaced)
		}
		return result.CheckUndoable()
	})
}

func printLastDiff(workDir string) error {
	return useLastRun(workDir, func(run journal.Run) error {
		out := io.Writer(os.Stdout)
		if term.IsTerminal(int(os.Stdout.Fd())) {
			out = &terminalWriter{}
		}
		summary, omitted, err := journal.WriteDiff(run, out)
		if err == nil && summary.IsEmpty() {
			return errEmptyRun
		}
		isInGitDir := func(path string) bool { return strings.Contains(strings.ToLower(path), "/.git/") }
		outside := slices.DeleteFunc(slices.Clone(omitted), isInGitDir)
		if count := len(omitted) - len(outside); count > 0 {
			printMessage("the patch omits %d files in .git, which -undo restores too", count)
		}
		if len(outside) > 0 {
			printMessage("the patch omits these files, which it cannot name and -undo restores too: %s", journal.FormatPaths(outside))
		}
		return err
	})
}

// A terminalWriter prints complete lines to stdout with their control characters escaped, since a command wrote them.
type terminalWriter struct{ partial []byte }

func (w *terminalWriter) Write(data []byte) (int, error) {
	w.partial = append(w.partial, data...)
	if !bytes.Contains(data, []byte{'\n'}) {
		return len(data), nil
	}
	end := bytes.LastIndexByte(w.partial, '\n')
	_, err := fmt.Println(printable.EscapeText(string(w.partial[:end])))
	w.partial = slices.Clone(w.partial[end+1:])
	return len(data), err
}
