package runconfig

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Options is srtrun's command line. srtdoctor reads it with the same code.
type Options struct {
	Choices  Choices
	Rules    Rules
	EnvFiles []string
	Presets  []settings.Preset
	HomeName string
	Devices  []string
	Ports    []Port
	Timeout  time.Duration // 0 is none
	Limits   srtexec.Limits
	Save     string
	Branch   string
	Discard  string
	Log      string
	Command  []string // with -c, bash and its arguments

	Diff, Undo, NoJournal bool

	Ask, Explain, Merge, Trust, PrintSettings, Timing, Version, List, Clean bool

	// FlagCount is how many arguments were read as flags, with their values and
	// any "--". After an error in a flag, the last of them is the one at fault.
	FlagCount int
}

// ErrNoCommand is the error for a command line that asks for nothing.
var ErrNoCommand = errors.New("no command was given")

// ParseFlags reads srtrun's arguments. The error for -help is [flag.ErrHelp].
func ParseFlags(args []string) (Options, error) {
	var o Options
	set := o.FlagSet()
	set.SetOutput(io.Discard)
	err := set.Parse(args)
	o.FlagCount = len(args) - set.NArg()
	if err != nil {
		return o, err
	}
	// The flag package would repeat the value in its message, so this check comes after it.
	if strings.Contains(strings.Join(o.Choices.AllowEnv.Value, ""), "=") {
		return o, errors.New("-allow-env takes names, since others can read a command line; put values in the environment or an -env-file")
	}
	if set.Lookup("private-home").Value.String() == "true" {
		o.Presets = append(o.Presets, settings.PresetPrivateHome)
	}
	o.Command = append(o.Command, set.Args()...)
	if (o.List || o.Clean) && (o.Command != nil || set.NFlag() > 1) {
		return o, errors.New("-list and -clean run nothing, and each goes alone")
	}
	if o.Discard != "" && (o.Command != nil || set.NFlag() > 1) {
		return o, errors.New("-discard runs nothing, and goes alone")
	}
	if (o.Diff || o.Undo) && (o.Command != nil || set.NFlag() > 1) {
		return o, errors.New("-diff and -undo run nothing, and each goes alone")
	}
	if o.Command == nil && !o.Diff && !o.Undo && o.Discard == "" && !o.Trust && !o.PrintSettings && !o.Version && !o.List && !o.Clean {
		return o, ErrNoCommand
	}
	return o, nil
}

// IsOnBranch reports whether the command is to work in a private checkout.
func (o *Options) IsOnBranch() bool { return o.Branch != "" || o.Merge }

// FlagSet returns srtrun's flags, which fill in o.
func (o *Options) FlagSet() *flag.FlagSet {
	set := flags{flag.NewFlagSet("srtrun", flag.ContinueOnError)}
	o.addConfigFlags(set)
	o.addPolicyFlags(set)
	o.addRunFlags(set)
	o.addLimitFlags(set)
	o.addJournalFlags(set)
	return set.FlagSet
}

func (o *Options) addConfigFlags(set flags) {
	for name, help := range map[string]string{"settings": "srt settings `file` that holds the policy", "s": "the same as -settings `file`"} {
		set.addString(name, help, func(file string) { o.Choices.Settings = Choice[string]{file, "-settings"} })
	}
	for name, help := range map[string]string{"debug": "print srt's and srtrun's logs", "d": "the same as -debug"} {
		set.BoolFunc(name, help, func(value string) error {
			on, err := strconv.ParseBool(value)
			o.Choices.Debug = Choice[bool]{on, "-debug"}
			return err
		})
	}
	set.addString("cli", "`path` of the srt executable", func(path string) { o.Choices.CLIPath = Choice[string]{path, "-cli"} })
	set.addString("allow-env", "forward variables by `name` or pattern, such as CI,AWS_* (repeatable)", func(list string) {
		o.Choices.AllowEnv = Choice[[]string]{append(o.Choices.AllowEnv.Value, SplitList(list)...), "-allow-env"}
	})
	set.addList("env-file", "set the variables of a dotenv `file`", &o.EnvFiles)
	set.BoolVar(&o.Trust, "trust", false, "trust the repository's "+RepoFile+" as it is now")
	set.BoolVar(&o.PrintSettings, "print-settings", false, "print the policy and where it came from, and run nothing")
	set.BoolVar(&o.List, "list", false, "list the recorded runs, kept checkouts, private homes and caches, and run nothing")
	set.BoolVar(&o.Clean, "clean", false, "remove the caches of all projects, but no private home, and run nothing")
	set.addString("discard", "remove the kept checkout of a `branch`, with all that it holds, and run nothing", func(name string) { o.Discard = name })
	set.BoolVar(&o.Version, "version", false, "print the version, and run nothing")
}

func (o *Options) addPolicyFlags(set flags) {
	set.addList("allow-write", "let the command write a `path`", &o.Rules.AllowWrite)
	set.addList("allow-read", "let the command read a hidden `path`", &o.Rules.AllowRead)
	set.addList("deny-write", "keep a `path` read-only", &o.Rules.DenyWrite)
	set.addList("deny-read", "hide a `path`", &o.Rules.DenyRead)
	set.addList("allow-socket", "let the command connect to the Unix socket at a `path`", &o.Rules.Sockets)
	set.addList("allow-device", "let the command open the device at a `path`, such as /dev/kvm", &o.Devices)
	set.addString("home", "give the command a private HOME that is kept under a `name`, whatever the project and the policy", func(name string) { o.HomeName = name })
	set.Func("allow-domain", "let the command reach a `host`, such as example.com, *.example.com or localhost:5432 (repeatable)", func(list string) error {
		hosts, err := parseHosts(list)
		o.Rules.Domains = append(o.Rules.Domains, hosts...)
		return err
	})
	set.Func("preset", fmt.Sprintf("grant what a job needs: a `list` from %s (repeatable)", preset.ListNames()), func(list string) error {
		presets, err := parsePresets(list)
		o.Presets = append(o.Presets, presets...)
		return err
	})
	set.BoolVar(&o.Ask, "ask", false, "ask on the terminal about each host or write that no rule names")
	set.addString("save", "add the rules of the flags and of the answers to a settings `file`", func(file string) { o.Save = file })
	set.BoolVar(&o.Explain, "explain", false, "print each denial as it happens")
	set.Bool("private-home", false, "give the command a writable HOME of the project's own")
}

func (o *Options) addRunFlags(set flags) {
	set.addString("c", "run a `script` with bash", func(script string) { o.Command = []string{"bash", "-c", script} })
	set.Func("publish", "open a `port` of the sandbox on the host's loopback; HOST:INSIDE gives it another number (repeatable)", func(list string) error {
		ports, err := parsePorts(list)
		o.Ports = append(o.Ports, ports...)
		return err
	})
	set.Func("timeout", "end the command after a `duration` such as 90s or 5m, with status 124", func(value string) (err error) {
		o.Timeout, err = parseDuration(value)
		return err
	})
	set.addString("branch", "work in a private checkout, and put the commits on the branch `name`", func(name string) { o.Branch = name })
	set.BoolVar(&o.Merge, "merge", false, "work in a private checkout, and merge the commits if the command succeeds")
	set.BoolVar(&o.Timing, "timing-json", false, "end stderr with a line of times and the exit code")
}

func (o *Options) addJournalFlags(set flags) {
	set.BoolVar(&o.Diff, "diff", false, "print what the project's last run changed as a patch, and run nothing")
	set.BoolVar(&o.Undo, "undo", false, "undo what the project's last run changed, and run nothing")
	set.BoolVar(&o.NoJournal, "no-journal", false, "do not record the command's changes for -diff and -undo")
	set.addString("log", "append a JSON line to a `file` for each change, program, connection and denial", func(file string) { o.Log = file })
}

func (o *Options) addLimitFlags(set flags) {
	set.Func("memory", "end the sandbox if it uses more than this `size`, such as 512M or 2G", func(value string) (err error) {
		o.Limits.Memory, err = parseSize(value)
		return err
	})
	set.Func("cpu", "end the sandbox if it uses more than this `duration` of CPU time", func(value string) (err error) {
		o.Limits.CPU, err = parseDuration(value)
		return err
	})
	set.Func("procs", "end the sandbox if it has more than this `number` of processes", func(value string) error {
		count, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return errors.New("write a whole number, such as 200")
		}
		o.Limits.Procs = int(count)
		return nil
	})
}

// flags adds to a FlagSet the kinds of flag that refuse an empty value. That is
// usually a script's unset variable, and must not mean "the default".
type flags struct{ *flag.FlagSet }

var errEmpty = errors.New("the value is empty")

func (set flags) addString(name, help string, take func(string)) {
	set.Func(name, help, func(value string) error {
		if strings.TrimSpace(value) == "" {
			return errEmpty
		}
		take(value)
		return nil
	})
}

// addList collects the values of a flag that may be repeated.
func (set flags) addList(name, help string, list *[]string) {
	set.addString(name, help+" (repeatable)", func(value string) { *list = append(*list, value) })
}

// Usage returns the text of srtrun -help.
func Usage() string {
	var text strings.Builder
	text.WriteString("usage: srtrun [flags] [--] command [arguments]\n       srtrun [flags] -c script\n\n" +
		"Runs the command in srt's sandbox, and ends with its status. Without settings,\nrules or presets it has no network, and can write only to $TMPDIR.\n\n")
	set := new(Options).FlagSet()
	set.SetOutput(&text)
	set.PrintDefaults()
	return text.String()
}
