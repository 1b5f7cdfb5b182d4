package settings

import "time"

// Usage is what a command and the children that it waited for have used. Under
// [Limits], and for a command that was killed with its sandbox, it covers the whole sandbox.
type Usage struct {
	CPU        time.Duration // user and system time
	PeakMemory int64         // resident bytes, of the largest process
}

// A Footprint is what a command and its children have done with success. Each
// list is sorted. docs/watching.md says what a hostile command could falsify.
type Footprint struct {
	Read    []string // files and directories that were opened for reading, as absolute paths without links
	Written []string // those that were made, changed, moved or removed
	Ran     []string // programs, by the names that they were run by
	Reached []string // host:port
	Dropped int      // how many entries did not fit: each list takes 200,000
}
