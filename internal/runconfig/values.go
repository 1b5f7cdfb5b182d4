package runconfig

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Port is a TCP port of the sandbox that the host can reach.
type Port struct {
	Host   uint16 // 0 asks for any free port
	Inside uint16
}

// parsePorts reads a list such as "3000,8080:80".
func parsePorts(list string) ([]Port, error) {
	var ports []Port
	for _, item := range SplitList(list) {
		outer, inner, differ := strings.Cut(item, ":")
		if !differ {
			inner = outer
		}
		host, hostErr := strconv.ParseUint(outer, 10, 16)
		inside, insideErr := strconv.ParseUint(inner, 10, 16)
		if hostErr != nil || insideErr != nil || inside == 0 {
			return nil, errors.New("write a port from 1 to 65535, or the host's port and the sandbox's as in 8080:80")
		}
		ports = append(ports, Port{uint16(host), uint16(inside)})
	}
	if ports == nil {
		return nil, errEmpty
	}
	return ports, nil
}

func parsePresets(list string) (presets []settings.Preset, err error) {
	for _, name := range SplitList(list) {
		if !slices.Contains(preset.ListNames(), settings.Preset(name)) {
			return nil, fmt.Errorf("there is no preset %q; choose from %q", name, preset.ListNames())
		}
		presets = append(presets, settings.Preset(name))
	}
	if presets == nil {
		return nil, errEmpty
	}
	return presets, nil
}

// parseHosts reads a list of hosts. It catches a pasted URL, and srt judges the rest.
func parseHosts(list string) ([]string, error) {
	hosts := SplitList(list)
	switch {
	case len(hosts) == 0:
		return nil, errEmpty
	case strings.ContainsAny(strings.Join(hosts, ""), "/ \t"):
		return nil, errors.New("write hosts such as example.com or localhost:5432, with commas between them and no scheme or path")
	}
	return hosts, nil
}

var sizePattern = lazy.Regexp(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?|B)?$`)

// parseSize reads a number of bytes. Its units are powers of 1024, as in docker and ulimit.
func parseSize(text string) (int64, error) {
	const least, most = 1 << 20, 1 << 60
	match := sizePattern().FindStringSubmatch(strings.ToUpper(text))
	if match == nil {
		return 0, errors.New("write a size such as 512M or 1.5G")
	}
	number, _ := strconv.ParseFloat(match[1], 64) // one that overflows is infinite
	size := number * map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[match[2]]
	switch {
	case size > most:
		return 0, errors.New("the size is over the limit of 1048576T")
	case size > 0 && size < least:
		return 0, errors.New("no program runs in less than 1M; add a unit, as in 512M")
	}
	return int64(size), nil
}

// parseDuration reads a Go duration, or a number of seconds as timeout(1) does.
func parseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("write a duration such as 90s, 5m or 1h30m")
	}
	return d, nil
}
