package branch

import (
	"context"
	"fmt"
	"strings"

	"github.com/srtkit/srtkit/internal/base/capture"
)

// findPromisorRemote returns the remote from which a partial clone fetches what it lacks, or "" for a whole clone.
func (p *Plan) findPromisorRemote(ctx context.Context) string {
	out, _ := p.repo.Run(ctx, "config", "-z", "--get-regexp", `^remote\..*\.promisor$|^extensions\.partialclone$`) // it fails if there is none
	for _, entry := range splitNUL(out) {
		switch key, value, _ := strings.Cut(entry, "\n"); {
		case key == "extensions.partialclone":
			return value
		case value != "false":
			return strings.TrimSuffix(strings.TrimPrefix(key, "remote."), ".promisor")
		}
	}
	return ""
}

// fetchFiles gets the files of a commit that a partial clone lacks, as git does
// when the user checks it out. The sandbox could not reach the remote.
func (p *Plan) fetchFiles(ctx context.Context, remote, commit string) error {
	for fetched := ""; ; {
		// A clone that has no trees either needs a second round.
		out, err := p.repo.Run(ctx, "rev-list", "--objects", "--no-object-names", "--missing=print", "--no-walk", commit)
		var missing string
		for line := range strings.SplitSeq(out, "\n") {
			if object, ok := strings.CutPrefix(line, "?"); ok {
				missing += object + "\n"
			}
		}
		if err != nil || missing == "" || missing == fetched {
			return err
		}
		fetch := p.repo.Command(ctx, "-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head",
			"--recurse-submodules=no", "--filter=blob:none", "--stdin", "--", remote)
		fetch.Stdin = strings.NewReader(missing)
		if _, err := capture.RunForOutput(fetch); err != nil {
			return fmt.Errorf("this partial clone lacks files of %s, and cannot fetch them: %w", p.Name, err)
		}
		fetched = missing
	}
}
