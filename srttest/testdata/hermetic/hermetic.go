// Package hermetic has tests that run under srttest.Main, for that function's own tests to run.
package hermetic

func covered() int { return 1 }

func neverCovered() int { return 2 }
