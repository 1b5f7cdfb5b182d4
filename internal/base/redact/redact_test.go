package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRegistryURLs(t *testing.T) {
	const unchanged = ""
	for url, expected := range map[string]string{
		"https://me:hunter2@npm.example.test/":                                           "https://npm.example.test/",
		"https://dl.example.test/aB3xK9pQ2mZ7wL4n/org/repo/npm/":                         "https://dl.example.test/REDACTED/org/repo/npm/",
		"https://npm.example.test/0a1b2c3d4e5f60718293a4b5c6d7e8f9":                      "https://npm.example.test/REDACTED",
		"https://npm-proxy.fury.io/hunter2/org/":                                         "https://npm-proxy.fury.io/REDACTED/org/",
		"https://feed.example.test/F/org/auth/hunter2/npm/":                              "https://feed.example.test/F/org/auth/REDACTED/npm/",
		"https://npm.example.test/all?api_key=hunter2&page=1":                            "https://npm.example.test/all?api_key=REDACTED&page=1",
		"https://a.example.test/11111111-2222-3333-4444-555555555555/,direct":            "https://a.example.test/REDACTED/,direct",
		"https://a.example.test/11111111-2222-3333-4444-555555555555/_packaging/feed/":   unchanged,
		"https://npm.fury.io/org/":                                                       unchanged,
		"https://repo.example.test/artifactory/api/npm/MyCompanyNpmReleases-2024.v2/":    unchanged,
		"https://gitlab.example.test/api/v4/projects/123456789012/packages/npm/":         unchanged,
		"https://registry.example.test/repository/maven2-releases-linux-x86_64-py311/v1": unchanged,
	} {
		if expected == unchanged {
			expected = url
		}
		assert.Equal(t, expected, RegistryURLs(url))
	}
}

var secretConfigs = []string{
	"[url \"https://me:hunter2@host.test/\"]\n\tinsteadOf = https://host.test/\n",
	"[remote \"origin\"]\n\turl = https://hunter2hunter2hunter2@host.test/a.git\n",
	"[http]\n\textraHeader = Authorization: hunter2\n",
	"[http \"https://host.test/\"] extraheader = \"X-Key: \\\r\n hunter2\"\r\n",
	"[http]\n\tproxy = me:hunter2@proxy.test:8080\n",
	"[github]\n\toauth-token = hunter2",
	"[github]\n# token = hunter2\n",
	"[sendemail]\n\tsmtpPass = hunter2\n",
	"[credential]\n\thelper = \"!f() { echo password=hunter2; }; f\"\n",
	"[alias]\n\tapi = !curl -H 'Authorization: Bearer hunter2'\n",
}

func TestGitConfig(t *testing.T) {
	const plain = "\ufeff[user]\r\n\temail = a@example.test\n\tsigningKey = ABC\n[core]\n\taskPass = helper\n[alias]\n\ttoken = log\n" +
		"[remote \"a\"]\n\turl = git@host.test:a.git\n\tpushurl = https://me@host.test/a.git\n\turl = ssh://git@host.test:22/a\n" +
		"[credential]\n\thelper = \"!f() { echo password=$TOKEN; }; f\"\n"
	assert.Equal(t, plain, GitConfig(plain))
	for _, secret := range secretConfigs {
		redacted := GitConfig(plain + secret)
		assert.NotContains(t, redacted, "hunter2")
		assert.True(t, strings.HasPrefix(redacted, plain+secret[:4]), redacted)
	}
}

func FuzzGitConfig(f *testing.F) {
	for _, secret := range secretConfigs {
		f.Add(secret)
	}
	f.Fuzz(func(t *testing.T, text string) {
		assert.NotContains(t, GitConfig(strings.ReplaceAll(text, "hunter2", "")+"\n\n[http]\nextraHeader = hunter2\n"), "= hunter2")
	})
}
