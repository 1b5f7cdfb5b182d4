package a

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/srtexec"
)

func leaks(box *srtexec.Sandbox) {
	cmd := box.Command("make")
	cmd.Env = append(os.Environ(), "A=1")          // want `cmd.Env gets all of os.Environ\(\)`
	cmd.Env = os.Environ()                         // want `gets all`
	cmd.Env = append(cmd.Env, os.Environ()...)     // want `gets all`
	cmd.Env = slices.Concat(cmd.Env, os.Environ()) // want `gets all`

	env := os.Environ()
	env = append(env, "A=1")
	cmd.Env = env // want `gets all`
}

func fine() {
	cmd := srtexec.Command("make")
	cmd.Env = append(cmd.Env, "A="+os.Getenv("A"))
	cmd.Env = append(cmd.Environ(), "A=1")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "GO") })

	plain := exec.Command("make")
	plain.Env = append(os.Environ(), "A=1")
}
