package main

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

var (
	settingsName = regexp.MustCompile(`(^|[._-])srt([._-]settings)?([._-].*)?\.json$`)
	configKey    = regexp.MustCompile(`"(mcpServers|allowedDomains|deniedDomains|denyRead|allowWrite|denyWrite|servers|mcp|context_servers)"|mcp_servers`)
)

// classifyFile classifies f by its content, or by its name if the content is inconclusive.
func (c *fileChecker) classifyFile(f file) {
	if !f.named && checkRegular(f.path) != nil {
		return
	}
	if filepath.Base(f.path) == runconfig.RepoFile {
		c.srtrunDirs = append(c.srtrunDirs, filepath.Dir(f.path))
		return
	}
	isConfig := mcplint.HasConfigName(f.path) || f.named && (jsonedit.IsTOML(f.path) || mcplint.IsClientSettingsFile(f.path))
	isClaudeFile := settingslint.IsClaudeSettingsFile(f.path)
	expected := f.named || isConfig || isClaudeFile || strings.HasSuffix(f.path, "srt-settings.json")
	maxSize := jsonfile.MaxSize
	if f.named || isConfig || mcplint.IsClientSettingsFile(f.path) {
		maxSize = jsonfile.MaxClientSize
	}
	data, err := jsonfile.ReadBytesUpTo(f.path, maxSize)
	if err != nil {
		if expected {
			c.addError("%v", err)
		}
		return
	}
	text, _ := jsonfile.Decode(data)
	if !expected && !configKey.Match(text) {
		return
	}
	var root *hujson.Value // nil if the file cannot be parsed
	if parsed, err := jsonedit.Parse(f.path, data); err == nil {
		root = &parsed.Root
	}
	isBroken := func(key string) bool { return root == nil && bytes.Contains(text, []byte(key)) }
	hasSrtsName := settingsName.MatchString(filepath.Base(f.path))
	switch {
	case f.onlySettings:
		c.settings = append(c.settings, f)
	case isClaudeFile:
		c.claudeFiles = append(c.claudeFiles, f)
		if mcplint.HasServers(root) {
			c.configs = append(c.configs, f)
		}
	case settingslint.IsSettings(root) && settingslint.IsOtherToolFile(f.path, root):
		if f.named {
			c.addError("%s is another tool's file, so it was not checked", getDisplayPath(f.path))
		}
		return
	case settingslint.IsSettings(root) && !jsonedit.IsTOML(f.path):
		f.forSrtkit = settingslint.HasSrtkitDirective(root)
		f.mayBeForeign = !expected && !hasSrtsName && settingslint.HasUnknownKeys(data)
		c.settings = append(c.settings, f)
	case isConfig || mcplint.HasServers(root) || isBroken(`"mcpServers"`) || root == nil && mcplint.IsClientSettingsFile(f.path):
		c.configs = append(c.configs, f)
	case expected || root == nil && hasSrtsName || isBroken(`"deniedDomains"`):
		c.settings = append(c.settings, f)
	default:
		return
	}
	c.cacheContent(f, data)
}
