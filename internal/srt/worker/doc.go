// Package worker maintains a pool of Node processes that run srt's library and proxy, and requests sandbox
// layouts from them.
//
// It starts the user's own srt executable with a script loaded ahead of it,
// which finds the right Node and package through any shim.
package worker

// Info says which srt a worker runs.
type Info struct {
	CLI         string `json:"-"`
	Dir         string `json:"dir"` // of the npm package
	Version     string `json:"version"`
	Node        string `json:"node"`
	NodeVersion string `json:"nodeVersion"`
}
