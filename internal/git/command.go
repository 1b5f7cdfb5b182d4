package git

import (
	"path/filepath"
	"slices"
	"strings"
)

// IsExecutable reports whether the program at path is git, or one of its helpers.
func IsExecutable(path string) bool {
	name := filepath.Base(path)
	return name == "git" || strings.HasPrefix(name, "git-")
}

// optionsWithValue lists git's own options whose value may be the next argument.
var optionsWithValue = []string{"-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env", "--super-prefix", "--attr-source", "--shallow-file"}

// GetSubcommand returns the subcommand on git's command line, or "".
func GetSubcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		name, isDashed := strings.CutPrefix(filepath.Base(args[i]), "git-")
		switch {
		case i == 0 && isDashed:
			return name
		case slices.Contains(optionsWithValue, args[i]):
			i++
		case i > 0 && !strings.HasPrefix(args[i], "-"):
			return args[i]
		}
	}
	return ""
}

var transactional = strings.Fields("add am apply bisect checkout checkout--worker checkout-index cherry-pick clean clone commit init merge mv pull read-tree " +
	"rebase remote reset restore revert rm sparse-checkout stash submodule--helper switch update-index worktree")

// IsTransactional reports whether a denial can leave a subcommand's changes incomplete.
func IsTransactional(subcommand string) bool { return slices.Contains(transactional, subcommand) }

// FailsWithChild reports whether the subcommand parent exits non-zero whenever the subcommand child that it starts does.
func FailsWithChild(parent, child string) bool {
	return parent == "rebase" && child == "am" || slices.Contains([]string{"stash", "worktree", "pull", "bisect", "submodule--helper"}, parent)
}

// OnlyAddsObjects reports whether a subcommand never creates or removes a whole repository, so that a rollback can leave objects alone.
func OnlyAddsObjects(subcommand string) bool {
	return !slices.Contains([]string{"clone", "init", "clean", "rm", "worktree", "submodule--helper"}, subcommand)
}
