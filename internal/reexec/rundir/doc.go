// Package rundir owns the files that srtkit needs while it runs, and sees that
// none outlives the process, however that ends.
//
// All of a user's processes share one root, so that each sandbox can mask it with one mount. Each process
// locks one directory in it. A cleanup process removes that directory when the process releases it or dies; if
// the cleanup process dies too, the next one does.
package rundir
