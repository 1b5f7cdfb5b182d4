package git

import (
	"compress/gzip"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// documentedNames has each name of gitrepository-layout(5), with its expected class.
var documentedNames = map[string]Class{
	"objects": Directory, "objects/0a": Data, "objects/pack": Data, "objects/info": Directory, "objects/info/packs": Data,
	"objects/info/alternates": Validated, "objects/info/http-alternates": Denied,
	"refs": Data, "refs/heads/name": Data, "refs/tags/name": Data, "refs/remotes/name": Data, "refs/replace/name": Data, "packed-refs": Data,
	"HEAD": Data, "config": Validated, "config.worktree": Validated, "branches": Template, "hooks": Template, "common": Data,
	"index": Validated, "sharedindex.name": Validated, "info": Directory, "info/refs": Data, "info/grafts": Data, "info/exclude": Data,
	"info/attributes": Data, "info/sparse-checkout": Data, "remotes": Denied, "logs": Data, "logs/refs/heads/name": Data,
	"logs/refs/tags/name": Data, "shallow": Data, "commondir": Validated, "modules": Directory, "worktrees": Directory,
	"worktrees/name/gitdir": Nested, "worktrees/name/locked": Nested, "worktrees/name/config.worktree": Nested,
}

func TestClassifyCoversTheManual(t *testing.T) {
	for name, expected := range documentedNames {
		assert.Equal(t, expected, Classify(name).Class, name)
	}
	file, err := os.Open("/usr/share/man/man5/gitrepository-layout.5.gz")
	if err != nil {
		t.Log("the manual is not installed, so only the names above are checked")
		return
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	require.NoError(t, err)
	manual, err := io.ReadAll(reader)
	require.NoError(t, err)
	text, _, _ := strings.Cut(string(manual), `.SH "GIT REPOSITORY FORMAT`)
	text = strings.NewReplacer(`\&`, "", `\-`, "-", `\fB`, "", `\fR`, "", `[0\-9a\-f][0\-9a\-f]`, "0a").Replace(text)
	terms := regexp.MustCompile(`(?m)^\.PP\n(\S+)\n\.RS`).FindAllStringSubmatch(regexp.MustCompile(`<[\w-]+>`).ReplaceAllString(text, "name"), -1)
	require.Greater(t, len(terms), 30)
	for _, term := range terms {
		assert.Contains(t, documentedNames, term[1])
	}
}

func TestClassify(t *testing.T) {
	for expected, names := range map[Class]string{
		Unknown: "future whatever future/HEAD info/future rebase-merge/future objects/info/future hooks.lock .lock x.lock fsmonitor--daemon.ipc " +
			"objects/in\u200cfo/alternates reftable/tables.li\ufb06 sedABCDEF/x",
		Denied:    "hooks/pre-commit HOOKS/pre-commit hooks/a/b.sample branches/origin remotes/origin refs/.git refs/a/.GIT/b objects/tmp_objdir-a/info/alternates",
		Validated: "CONFIG MERGE_RR rebase-merge/git-rebase-todo rebase-apply/apply-opt sequencer/opts reftable/tables.list gitdir",
		Lock:      "config.lock index.lock index.lock.lock rebase-merge/git-rebase-todo.lock",
		Template:  "hooks/pre-commit.sample",
		Data: "ORIG_HEAD HEAD.lock COMMIT_EDITMSG .COMMIT_EDITMSG.swp rebase-merge/sedAb12Cd index.stash.12.lock next-index-12.lock " +
			"refs/heads/config refs/heads/hooks/é rebase-apply/0001 objects/0a/tmp_obj_a lint-staged_unstaged.patch",
	} {
		for name := range strings.FieldsSeq(names) {
			assert.Equal(t, expected, Classify(name).Class, name)
		}
	}
}

func TestGetSubcommand(t *testing.T) {
	for line, expected := range map[string]string{
		"git": "", "git switch main": "switch", "/usr/bin/git -C stash -c a=b --no-pager log": "log", "/usr/lib/git-core/git-am -3": "am",
	} {
		assert.Equal(t, expected, GetSubcommand(strings.Fields(line)), line)
	}
}
