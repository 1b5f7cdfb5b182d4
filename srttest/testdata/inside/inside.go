// Package inside has tests that end in every way, for TestInsideReports to run.
package inside

func coveredInside() int { return 1 }

func neverCovered() int { return 2 }
