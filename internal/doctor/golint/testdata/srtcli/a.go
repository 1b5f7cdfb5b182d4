package srtcli

import (
	"context"
	run "os/exec"
	"path/filepath"
)

const cli = "/usr/local/bin/srt"

func bad(ctx context.Context, dir, line string, args []string) {
	run.Command("srt", "make")                                        // want "use srtexec.Command"
	run.CommandContext(ctx, cli, args...)                             // want "srt CLI"
	run.Command(filepath.Join(dir, "srt"), "make")                    // want "srt CLI"
	run.Command(dir+"/srt", "make")                                   // want "srt CLI"
	run.Command("npx", "-y", "@anthropic-ai/sandbox-runtime", "make") // want "srt CLI"
	run.Command("sh", "-c", "srt "+line)                              // want "srt CLI"
	_ = &run.Cmd{Path: cli}                                           // want "srt CLI"
	found, _ := run.LookPath("srt")
	run.Command(found, "make") // want "srt CLI"
}

func good(program, dir string) {
	run.Command("srt", "--version")
	run.Command("ffmpeg", "-f", "srt")
	run.Command(program, "make")
	run.Command(dir+"srt", "make")
	run.Command("srtrun", "make")
}

func directives() {
	//srtdoctor:ignore srtcli it is the baseline
	run.Command("srt", "make")
	run.Command("srt", "make") //srtdoctor:ignore srtcli it is the baseline
	run.Command("srt", "make") // want "srt CLI"

	//srtdoctor:ignore srtcli
	run.Command("srt", "make") // want "srt CLI"

	//srtdoctor:ignore cmdpath another check
	run.Command("srt", "make") // want "srt CLI"
}

//srtdoctor:ignore srtcli it is the baseline
func wholeFunction() {
	_ = 0
	run.Command("srt", "make")
}
