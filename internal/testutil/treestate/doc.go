// Package treestate describes a directory tree, so that a test can compare it with an earlier state.
package treestate
