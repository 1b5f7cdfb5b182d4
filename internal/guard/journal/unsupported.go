//go:build !linux

package journal

import (
	"errors"
	"io"
	"time"
)

// Only Linux has a guard, so no other system has a journal.

// ListRuns returns nil.
func ListRuns(string) []Run { return nil }

// ReadHeader returns the zero Header.
func (Run) ReadHeader() Header { return Header{} }

// GetSize returns 0.
func (Run) GetSize() int64 { return 0 }

// RecoverRuns does nothing.
func RecoverRuns(string) {}

// Prune does nothing.
func Prune(string, time.Time) {}

// Undo returns errors.ErrUnsupported.
func Undo(string) (UndoResult, error) { return UndoResult{}, errors.ErrUnsupported }

// WriteDiff returns errors.ErrUnsupported.
func WriteDiff(Run, io.Writer) (Summary, []string, error) {
	return Summary{}, nil, errors.ErrUnsupported
}
