package rundir

// Seatbelt hides the root by its path, so its removal uncovers nothing.
func watchForRemoval(string, func()) {}
func waitForOldSandboxes(string)     {}
