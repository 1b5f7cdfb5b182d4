package hostgit

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/host"
)

// safeConfigArgs keeps git from starting programs that a merged commit could supply, and
// work that would outlive it.
var safeConfigArgs = []string{
	"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false",
	"-c", "gc.auto=0", "-c", "maintenance.auto=false",
}

// repositoryVariables names the variables, set for hooks, that point git at another repository.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_NAMESPACE", "GIT_PREFIX",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
}

// Command returns a git command in r. It runs no hooks.
func (r Repo) Command(ctx context.Context, args ...string) *exec.Cmd {
	git := host.FindTool("git")
	cmd := exec.CommandContext(ctx, cmp.Or(git, "git"), slices.Concat(safeConfigArgs, args)...)
	if git == "" {
		cmd.Err = errors.New("git is not on PATH")
	}
	cmd.Dir, cmd.SysProcAttr = r.Top, NewDetachedAttr()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
	return cmd
}

// Run is Output of Command.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	return capture.RunForOutput(r.Command(ctx, args...))
}
