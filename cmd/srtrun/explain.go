package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/advice"
	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// printDenials explains what was denied. After a failure, it ends with a command line to try, if one should work.
func (v *invocation) printDenials(report srtexec.Report, succeeded bool) {
	for _, line := range advice.Explain(report.Violations, report.Dropped, succeeded) {
		printMessage("%s", line)
	}
	if succeeded {
		return
	}
	command := strings.Join(v.Command, " ")
	if len(v.Command) > 2 && v.Command[1] == "-c" && strings.HasSuffix(v.Command[0], "sh") {
		command = v.Command[2]
	}
	config := policy.Config{Config: settings.Config{Presets: v.config.Presets, Settings: v.config.Settings, Dir: v.dir}}
	if v.IsOnBranch() {
		config.Checkout = v.dir // only its presence matters to the advice
	}
	if flags := (advice.Failure{Command: command, Config: config, Denied: report.Violations}).ListFlags(); flags != nil {
		line := slices.Concat([]string{"srtrun"}, flags, os.Args[1:])
		for i, word := range line {
			line[i] = shellword.Quote(word)
		}
		printMessage("try: %s", strings.Join(line, " "))
	}
}

// printPlan shows the names of variables, and never their values.
func (v *invocation) printPlan(chosen runconfig.Config, plan srtexec.Plan) error {
	shown := struct {
		runconfig.Choices
		EnvFiles []string              `json:"envFiles,omitempty"`
		Presets  []srtexec.PresetGrant `json:"presets,omitempty"`
		Checkout string                `json:"checkout,omitempty"`
		Env      []string              `json:"env"`
		Policy   settings.Settings     `json:"policy"`
		Hidden   []string              `json:"hiddenByDefault"`
	}{Choices: chosen.Choices, EnvFiles: v.EnvFiles, Presets: plan.Presets, Checkout: plan.Checkout, Env: plan.Env, Policy: plan.Settings}
	if found, err := host.FindCLI(chosen.CLIPath.Value); err == nil {
		shown.CLIPath.Value = found[0]
	}
	shown.Hidden = []string{"~/.*", "~/Library", "~/snap"} // but for toolchains and git's configuration
	for _, store := range policy.CredentialStores {
		shown.Hidden = append(shown.Hidden, "~/"+store)
	}
	proxy := &shown.Policy.Network.ParentProxy
	proxy.HTTP, proxy.HTTPS = redact.RegistryURLs(proxy.HTTP), redact.RegistryURLs(proxy.HTTPS)
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(shown)
}
