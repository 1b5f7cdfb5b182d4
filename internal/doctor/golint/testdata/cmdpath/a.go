package cmdpath

import (
	"os/exec"

	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

func bad(box *srtexec.Sandbox, test *srttest.Box) {
	a := srtexec.Command("make")
	a.Path = "/bin/make" // want "a.Path names the launcher"
	var b = box.Command("make")
	b.Dir, b.Path = "/", "/bin/make" // want "b.Path"
	c := test.Command("make")
	func() { c.Path = "/bin/make" }() // want "c.Path"
}

func good(given *exec.Cmd) {
	given.Path = "/bin/make"
	plain := exec.Command("make")
	plain.Path = srtexec.Command("make").Path
	boxed := srtexec.Command("make")
	boxed.Args[0], boxed.Dir = "gmake", boxed.Path
}
