package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec"
)

// An event is one line of the file of -log. It holds no argument, variable, content or header, since any of those can be a secret.
type event struct {
	Time   time.Time `json:"time"`
	Run    string    `json:"run"`
	Event  string    `json:"event"`
	Kind   string    `json:"kind,omitzero"`
	Target string    `json:"target"`
	Code   string    `json:"code,omitzero"`
}

// An eventLog appends the events of one run to a file. It is safe for concurrent use.
type eventLog struct {
	run  string
	file *os.File

	mu       sync.Mutex
	previous event
	err      error
}

// openEventLog opens name, and has config report to it and protect it.
func openEventLog(name, workDir string, config *srtexec.Config) (*eventLog, error) {
	if err := sandbox.CheckMonitorSupport(); err != nil {
		return nil, fmt.Errorf("-log needs the guard to see the command's calls: %w", err)
	}
	path := paths.ExpandUncleaned(name, workDir, host.Home())
	resolved, links := paths.Resolve(path)
	for _, link := range links {
		if !paths.IsWithinAny(link.Path, []string{"/dev", "/proc"}) && (link.Path == path || paths.IsWithin(link.Path, getProjectRoot(workDir))) {
			return nil, fmt.Errorf("-log: %s is a symbolic link, which an earlier command could have created; name %s itself", link.Path, resolved)
		}
	}
	// O_NONBLOCK makes the open of a FIFO that has no reader fail.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, fmt.Errorf("-log: %w", err)
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		config.Settings.Sources = append(slices.Clip(config.Settings.Sources), resolved)
	}
	l := &eventLog{run: strings.ToLower(rand.Text()[:8]), file: file}
	config.Record = true
	sandbox.AccessObserver.Store(new(l.addAccess))
	sandbox.DenialObserver.Store(new(l.addDenial))
	return l, nil
}

var accessEvents = map[violation.Action]event{
	violation.Created:  {Event: "change", Kind: "created"},
	violation.Modified: {Event: "change", Kind: "modified"},
	violation.Removed:  {Event: "change", Kind: "removed"},
	violation.Ran:      {Event: "program"},
	violation.Reached:  {Event: "connection"},
}

func (l *eventLog) addAccess(action violation.Action, target string) {
	if e, isLogged := accessEvents[action]; isLogged {
		e.Target = target
		l.addEvent(e)
	}
}

var urlPattern = lazy.Regexp(`(?s)(\w+://)(?:[^/?#]*@)?([^/?#]*).*`)

// redactRequest removes the user, the path and the query from a URL, since each can hold a token.
func redactRequest(request string) string { return urlPattern().ReplaceAllString(request, "$1$2") }

func (l *eventLog) addDenial(v srtexec.Violation) {
	if v.Kind == srtexec.DeniedRequest {
		v.Target = redactRequest(v.Target)
	}
	l.addEvent(event{Event: "denial", Kind: string(v.Kind), Target: v.Target, Code: string(v.Code)})
}

// addEvent appends e in one write, so that the lines of concurrent runs do not mix.
func (l *eventLog) addEvent(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Creating a file often takes several calls.
	if e.Kind == "modified" && l.previous.Event == "change" && l.previous.Kind != "removed" && l.previous.Target == e.Target {
		return
	}
	l.previous = e
	e.Time, e.Run = time.Now().UTC(), l.run
	l.err = cmp.Or(l.err, json.NewEncoder(l.file).Encode(e))
}

// close returns an error if any event was lost.
func (l *eventLog) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.err, l.file.Close()); err != nil {
		return fmt.Errorf("-log: some events were not logged: %w", err)
	}
	return nil
}
