package assertion

import "math/rand/v2"

// Reading a variable, and the lack of some grants, cause no observable event. The only
// evidence is then that a scenario's behaviour correlates with the setting across runs.

// newVariantOrder says for each run, after a first with the original setting,
// whether it has the original or the variant. The fixed part rules out state that
// changes once or periodically, and a script cannot predict the random part.
func newVariantOrder() (isOriginal []bool) {
	isOriginal = []bool{false, true, true, false, false, false}
	for range 10 {
		isOriginal = append(isOriginal, rand.IntN(2) == 0)
	}
	return isOriginal
}
