// Package agent is the supervisor process inside a sandbox. It starts the commands that the caller sends,
// forwards their signals and exit statuses, and creates sockets in the sandbox's network namespace for the
// caller.
//
// Importing the package is enough: its init takes over a process that was
// started in the agent's role, and never returns.
package agent

// ControlFD is where an agent finds its socket to the caller.
const ControlFD = 3
