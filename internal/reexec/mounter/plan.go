// Package mounter is the first program that runs in a Linux sandbox. It hides
// more of what bubblewrap has mounted, gives up the right to mount, and becomes
// srt's seccomp helper. Where that is not run, it starts the agent itself.
//
// bubblewrap reads the whole mount table again for each mount that it makes,
// which is ten times slower than the mount. Every step here can only hide
// something or add a stub executable, so none can undo a rule of srt's.
//
// Importing the package is enough: its init takes over a process that was
// started in the mounter's role, and never returns.
package mounter

import "slices"

// Role is the value of launchid.RoleVar for a mounter.
const Role = "mounter"

// PlanFD is the descriptor from which a mounter reads its steps.
const PlanFD = 6

// An Action is what a Step does.
type Action byte

// Namespaces names those that a sandbox must not share with its caller.
var Namespaces = []string{"mnt", "net", "pid", "user", "ipc"}

// The actions. BindOriginal and CreateSymlink apply within the preceding MountTmpfs.
const (
	CheckNamespace Action = 'n' // fail if the link at Path, which names a namespace, leads to Target
	MountTmpfs     Action = 'v' // mount an empty, read-only tmpfs on Path
	BindOriginal   Action = 's' // bind the original Path, from under the tmpfs
	CreateSymlink  Action = 'l' // make a symbolic link at Path
	MaskDir        Action = 'd' // make Path an empty, read-only directory
	MaskFile       Action = 'f' // make Path a file that cannot be opened

	// AddLayer and BindReplaced apply to the preceding MountOverlay.
	MountOverlay Action = 'o' // mount a read-only overlay on Path, with Path as its lowest layer
	AddLayer     Action = 'a' // add the directory Path as a layer
	BindReplaced Action = 'r' // bind the lowest layer's entry called Target on Path
)

// A Step is one change to the sandbox's files. Its Path is absolute, and has no links.
type Step struct {
	Action       Action
	Path, Target string // Target is for a Link
}

// Encode returns steps as a mounter reads them.
func Encode(steps []Step) (data []byte) {
	for _, s := range steps {
		data = append(data, byte(s.Action))
		data = append(data, s.Path+"\x00"+s.Target+"\x00"...)
	}
	return data
}

func decodeSteps(data []byte) (steps []Step) {
	field := func() string {
		end := slices.Index(data, 0)
		text := string(data[:end])
		data = data[end+1:]
		return text
	}
	for len(data) > 0 {
		first := field()
		steps = append(steps, Step{Action(first[0]), first[1:], field()})
	}
	return steps
}
