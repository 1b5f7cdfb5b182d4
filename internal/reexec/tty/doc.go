// Package tty holds the terminal ioctls that the caller, launcher and agent share. They cannot use x/term,
// which imports fmt: see CONTRIBUTING.md.
package tty
