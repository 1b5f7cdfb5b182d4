package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/branch"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// This file is about what srtkit keeps between runs, which -list shows and -clean removes.

// projectFile, among a project's caches, holds its path. No sandbox can write there.
const projectFile = "project"

func getCachesDir() string { return filepath.Join(paths.ResolveExisting(host.CacheDir()), "projects") }

func getProjectRoot(dir string) string { return cmp.Or(hostgit.FindTop(dir), dir) }

// labelCaches notes whose the caches of a project are, if it has any, since their name is only a hash.
func labelCaches(dir string) {
	project := getProjectRoot(dir)
	label := filepath.Join(getCachesDir(), paths.MakeKey(project), projectFile)
	if !paths.Exists(label) {
		_ = os.WriteFile(label, []byte(project), 0o600) // -list can do without
	}
}

// listProjectHomes returns the unnamed private homes of the project at dir, one for each policy that it has used.
func listProjectHomes(dir string) (homes []string) {
	caches := filepath.Join(getCachesDir(), paths.MakeKey(getProjectRoot(dir)))
	names, _ := fs.Glob(os.DirFS(caches), "*/"+string(settings.PresetPrivateHome))
	for _, name := range names {
		homes = append(homes, filepath.Join(caches, name))
	}
	return homes
}

// noteNewHome tells the user if the run got a new private home although one of before holds files.
func noteNewHome(dir string, before []string) {
	if len(before) == 0 || len(listProjectHomes(dir)) == len(before) {
		return
	}
	for _, home := range before {
		if entries, _ := os.ReadDir(home); len(entries) > 0 {
			printMessage("this policy has a new private home; an earlier one is %s. Use -home NAME to keep one across policies", home)
			return
		}
	}
}

// A cache is the directory in which the presets keep one project's files.
type cache struct {
	project, dir string
	presets      []string // the directories that -clean removes
	homes        []string // private homes, which it keeps
}

func listCaches(workDir string) (all []cache) {
	entries, _ := os.ReadDir(getCachesDir()) // it is missing until a preset has been used
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		c := cache{dir: filepath.Join(getCachesDir(), entry.Name())}
		label, _ := os.ReadFile(filepath.Join(c.dir, projectFile))
		for _, project := range []string{string(label), getProjectRoot(workDir)} {
			if paths.MakeKey(project) == entry.Name() {
				c.project = project
			}
		}
		kept, _ := fs.Glob(os.DirFS(c.dir), "*/*") // each policy has its own
		for _, path := range kept {
			if filepath.Base(path) == string(settings.PresetPrivateHome) {
				c.homes = append(c.homes, filepath.Join(c.dir, path))
			} else {
				c.presets = append(c.presets, filepath.Join(c.dir, path))
			}
		}
		all = append(all, c)
	}
	return all
}

func listStorage(workDir string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = printable.EscapeLine(strings.ReplaceAll(cmp.Or(cell, "?"), "\t", " "))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("KIND", "SIZE", "PROJECT", "FOR", "PATH")
	for _, run := range journal.ListRuns(getJournalStore()) {
		row("run", formatSize(run.GetSize()), run.ReadHeader().Root, describeRun(run), run.Dir)
	}
	for _, kept := range branch.List() {
		row("checkout", formatSize(getTreeSize(kept.Root)), kept.Project, kept.Name, kept.Root)
	}
	for _, c := range listCaches(workDir) {
		var size int64
		names := map[string]bool{}
		for _, dir := range c.presets {
			size, names[filepath.Base(dir)] = size+getTreeSize(dir), true
		}
		if c.presets != nil {
			row("cache", formatSize(size), c.project, strings.Join(slices.Sorted(maps.Keys(names)), ","), c.dir)
		}
		for _, home := range c.homes {
			row("home", formatSize(getTreeSize(home)), c.project, string(settings.PresetPrivateHome), home)
		}
	}
	named, _ := os.ReadDir(host.GetNamedHomesDir("")) // it is missing until -home has been used
	for _, entry := range named {
		home := filepath.Join(host.GetNamedHomesDir(""), entry.Name())
		row("home", formatSize(getTreeSize(home)), "any", entry.Name(), home)
	}
	return table.Flush()
}

func discardCheckout(workDir, name string) error {
	root, err := branch.Discard(workDir, name)
	if err == nil {
		printMessage("removed %s", root)
	}
	return err
}

func cleanStorage(workDir string) error {
	err := branch.RemoveUnfinished()
	mounts := readMountTables()
	var freed int64
	for _, c := range listCaches(workDir) {
		if strings.Contains(mounts, "/projects/"+filepath.Base(c.dir)+"/") {
			printMessage("the caches of %s are in use, and stay", cmp.Or(c.project, c.dir))
			continue
		}
		removable := c.presets
		if c.homes == nil {
			removable = []string{c.dir}
		}
		for _, dir := range removable {
			size := getTreeSize(dir)
			removeErr := rundir.RemoveAll(dir)
			if removeErr == nil {
				freed += size
			}
			err = errors.Join(err, removeErr)
		}
	}
	printMessage("removed %s of caches", formatSize(freed))
	if len(branch.List()) > 0 {
		printMessage("the kept checkouts stay, since they hold work; srtrun -list shows them, and -discard removes one")
	}
	return err
}

// readMountTables returns the mount tables of all processes, in which a running
// sandbox's caches show. Only Linux has them.
func readMountTables() string {
	var all strings.Builder
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, path := range tables {
		table, _ := os.ReadFile(path) // the process may have ended
		all.Write(table)
	}
	return all.String()
}

// getTreeSize returns the total size of the accessible regular files under dir.
func getTreeSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

func formatSize(size int64) string {
	switch {
	case size >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(size)/(1<<30))
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20))
	}
	return fmt.Sprintf("%d KiB", (size+1023)/1024)
}
