package assertion

import (
	"sync"

	"github.com/srtkit/srtkit/internal/assertion/access"
)

// openBoxes has a key for each *Box that has not been closed.
var openBoxes sync.Map

// Shutdown ends the commands and servers of every open box, and all that is kept for later ones.
func Shutdown() {
	for box := range openBoxes.Range {
		_ = box.(*Box).stopAll() // Its commands report their own ends.
	}
	releasePools()
	stopIdleWorkers()
}

func releasePools() {
	access.ClosePool()
	closePooledGateways()
}
