package whole

import "os/exec"

var cmd = exec.Command("srt", "make")
