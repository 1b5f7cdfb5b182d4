// Package wrapped is a module whose tests use WrapMain, and a program built with -cover.
package wrapped

// Greet is called only by the program in cmd/tool.
func Greet() string { return "hello" }

// Unused is never called.
func Unused() string { return "" }
