// Package nofollow opens paths on Linux without following symbolic links.
package nofollow
