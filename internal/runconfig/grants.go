package runconfig

import (
	"slices"
	"strings"
)

// FormatGrantFlags spells the presets, rules and variables of o as flags that ParseFlags reads back.
func (o *Options) FormatGrantFlags() (args []string) {
	list := func(name string, items []string) {
		if len(items) > 0 {
			args = append(args, name, strings.Join(items, ","))
		}
	}
	each := func(name string, items []string) {
		for _, item := range items {
			args = append(args, name, item)
		}
	}
	var presets []string
	for _, name := range o.Presets {
		if !slices.Contains(presets, string(name)) {
			presets = append(presets, string(name))
		}
	}
	list("-preset", presets)
	list("-allow-domain", o.Rules.Domains)
	each("-allow-write", o.Rules.AllowWrite)
	each("-allow-read", o.Rules.AllowRead)
	each("-deny-write", o.Rules.DenyWrite)
	each("-deny-read", o.Rules.DenyRead)
	each("-allow-socket", o.Rules.Sockets)
	each("-allow-device", o.Devices)
	list("-home", strings.Fields(o.HomeName))
	list("-allow-env", o.Choices.AllowEnv.Value)
	each("-env-file", o.EnvFiles)
	return args
}
