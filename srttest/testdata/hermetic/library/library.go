// Package library reads variables as it starts, before any test log does.
package library

import "os"

var (
	Update = os.Getenv("UPDATE_SNAPS") == "true"
	Mode   = os.Getenv("LIBRARY_MODE")
)
