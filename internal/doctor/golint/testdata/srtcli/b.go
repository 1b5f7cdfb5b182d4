//srtdoctor:ignore srtcli the whole file is about the CLI

package srtcli

import "os/exec"

var cmd = exec.Command("srt", "make")
