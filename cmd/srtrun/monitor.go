package main

import (
	"fmt"
	"os/exec"
	"slices"

	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/srtexec"
)

// configureMonitoring sets up -explain, -ask and -save in config. Call finish once the command has ended.
func (v *invocation) configureMonitoring(config *srtexec.Config, base srtexec.Settings) (finish func() error, err error) {
	finish = func() error { return nil }
	if v.Save != "" {
		file, err := runconfig.OpenPolicyFile(v.Save, v.dir, base)
		if err != nil {
			return nil, fmt.Errorf("-save: %w", err)
		}
		// The command must not write the rules of its next run.
		config.Settings.Sources = append(slices.Clip(config.Settings.Sources), file.Path)
		finish = func() error { return v.savePolicy(file) }
	}
	if v.Ask {
		v.prompter, err = newPrompter(v.dir)
		if err != nil {
			return nil, err
		}
		v.console = v.prompter.console
		config.Approve = v.prompter.approve
	}
	if v.Explain {
		config.OnViolation = v.newViolationPrinter()
	}
	return finish, nil
}

// newViolationPrinter returns a srtexec.Config.OnViolation that gives each piece of advice once.
func (v *invocation) newViolationPrinter() func(*exec.Cmd, srtexec.Violation) {
	advised := map[string]bool{"": true}
	return func(_ *exec.Cmd, denial srtexec.Violation) {
		v.console.runWithOutputLock(func() {
			printMessage("denied %s", denial)
			if !advised[denial.Fix] {
				printMessage("  %s", denial.Fix)
			}
			advised[denial.Fix] = true
		})
	}
}

// savePolicy writes the rules of the flags and of the answers.
func (v *invocation) savePolicy(file *runconfig.PolicyFile) error {
	learned, left := v.prompter.getAnswers().buildRules(v.dir)
	rules := v.Rules
	rules.AllowWrite = slices.Concat(rules.AllowWrite, learned.AllowWrite)
	rules.Domains = slices.Concat(rules.Domains, learned.Domains)
	added, err := file.Add(rules, v.dir)
	if err == nil {
		err = file.Write()
	}
	if err != nil {
		flags := runconfig.Options{Rules: learned}
		return fmt.Errorf("-save: %w\nas flags, the answers come to: %s", err, shellword.Quote(flags.FormatGrantFlags()...))
	}
	for _, entry := range added {
		printMessage("saved %s", entry)
	}
	for _, path := range left {
		printMessage("did not save %s, since a rule for it would grant more than you answered; answer d to save its directory", path)
	}
	rest := runconfig.Options{Rules: runconfig.Rules{Sockets: v.Rules.Sockets}, Devices: v.Devices, HomeName: v.HomeName, Presets: v.Presets, EnvFiles: v.EnvFiles, Choices: v.Choices}
	printMessage("to use the policy, run: %s -- COMMAND", shellword.Quote(append([]string{"srtrun", "-settings", v.Save}, rest.FormatGrantFlags()...)...))
	return nil
}
