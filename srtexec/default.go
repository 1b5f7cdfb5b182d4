package srtexec

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// Command is [Sandbox.Command] under the user's own policy: the file
// $SRTKIT_SETTINGS, else ~/.srt-settings.json, else the zero [Settings]. The
// file is read at each call. There is nothing to set up or close.
//
// $SRTKIT_PRESETS adds presets, with commas between them, for the caller's working directory.
// With SRTKIT_EXPLAIN=1, each command's denials and their fixes are printed on the caller's stderr.
func Command(name string, arg ...string) *exec.Cmd {
	return CommandContext(context.Background(), name, arg...)
}

// CommandContext is [Command] with a context, as in [exec.CommandContext].
func CommandContext(ctx context.Context, name string, arg ...string) *exec.Cmd {
	b, err := getDefaultBroker()
	if err != nil {
		return command.NewFailedCmd(ctx, err, arg)
	}
	return b.Command(ctx, name, arg)
}

const explainVar = "SRTKIT_EXPLAIN"

// A defaultKey is everything that the default policy depends on.
type defaultKey struct{ file, content, home, cli, path, presets, dir, explain string }

// The brokers are never closed, since one of their commands may start at any time.
var defaults struct {
	sync.Mutex
	brokers map[defaultKey]*command.Broker
}

func getDefaultBroker() (*command.Broker, error) {
	key := defaultKey{file: host.SettingsFile(), home: host.Home(), cli: os.Getenv(host.CLIVar), path: os.Getenv("PATH")}
	key.presets, key.explain = os.Getenv(host.PresetsVar), os.Getenv(explainVar)
	if key.presets != "" {
		key.dir, _ = os.Getwd() // the presets report a missing directory
	}
	if key.file != "" {
		content, err := jsonfile.ReadBytes(key.file)
		if err != nil {
			return nil, err
		}
		key.content = string(content)
	}
	defaults.Lock()
	defer defaults.Unlock()
	if b := defaults.brokers[key]; b != nil {
		return b, nil
	}
	var config policy.Config
	for name := range strings.FieldsSeq(strings.ReplaceAll(key.presets, ",", " ")) {
		config.Presets = append(config.Presets, Preset(name))
	}
	if explains, err := strconv.ParseBool(cmp.Or(key.explain, "0")); err != nil {
		return nil, fmt.Errorf("%s takes 1, true, 0 or false, not %q", explainVar, key.explain)
	} else if explains {
		config.Monitor, config.ExplainTo = true, os.Stderr
	}
	if key.file != "" {
		var err error
		config.Settings, err = settingsfile.Load(key.file, []byte(key.content))
		if err != nil {
			return nil, err
		}
	}
	b, err := command.New(config)
	if err != nil {
		return nil, err
	}
	if defaults.brokers == nil {
		defaults.brokers = map[defaultKey]*command.Broker{}
	}
	defaults.brokers[key] = b
	return b, nil
}
