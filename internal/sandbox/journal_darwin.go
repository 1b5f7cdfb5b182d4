package sandbox

// NewFactory rejects Config.Journal, which needs the guard.
func (*Process) createJournal()          {}
func (*Process) finishJournal() *Journal { return nil }
