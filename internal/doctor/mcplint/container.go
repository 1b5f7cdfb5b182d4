package mcplint

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
)

func (w word) isContainerEngine() bool {
	return slices.Contains([]string{"docker", "podman", "nerdctl"}, w.getProgramName())
}

var (
	// engineValueFlags come before the subcommand, and take a value.
	engineValueFlags = []string{"-H", "--host", "-c", "--context", "--config", "-l", "--log-level", "--connection", "--url", "-f", "--file", "-p", "--project-name"}

	opensHost = regexp.MustCompile(`(?i)(^| )(--privileged( |=true|$)|--pid[ =]host|--cap-add[ =](CAP_)?(ALL|SYS_ADMIN|SYS_MODULE))|(docker|podman|containerd)\.sock`)
	mounted   = regexp.MustCompile(`^(?:--volume=|-v=?)?(/[^:]*):|(?:^|[,=])(?:source|src)=(/[^,]*)`)
)

// isInContainer reports whether line runs a container that is not handed the host.
func (c *checker) isInContainer(line []word) bool {
	if !line[0].isContainerEngine() || !runsContainer(getTexts(line[1:])) || opensHost.MatchString(strings.Join(getTexts(line), " ")) {
		return false
	}
	return !slices.ContainsFunc(line, func(w word) bool {
		text, _ := c.expandVariables(w)
		match := mounted.FindStringSubmatch(text)
		return match != nil && paths.IsWithin(c.Home, filepath.Clean(match[1]+match[2]))
	})
}

// runsContainer tells "docker run" from a plugin's command, such as "docker mcp gateway run", which runs on the host.
func runsContainer(args []string) bool {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(engineValueFlags, arg):
			i++
		case arg != "container" && arg != "compose" && !strings.HasPrefix(arg, "-"):
			return arg == "run"
		}
	}
	return false
}
