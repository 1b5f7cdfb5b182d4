package violation

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestParse(t *testing.T) {
	for line, expected := range map[string]settings.Violation{
		"deny network-outbound localhost:1 (host is not on the allow list)": {Kind: "connect", Target: "localhost:1", Code: HostNotListed, Reason: "host is not on the allow list"},
		"deny socks-tunnel localhost:1 (on the deny list)":                  {Kind: "connect", Target: "localhost:1", Code: NetworkRule, Reason: "on the deny list"},
		"deny http-request GET http://localhost/a (not on the allow list)":  {Kind: "request", Target: "GET http://localhost/a", Code: NetworkRule, Reason: "not on the allow list"},
		"touch(7) deny(1) file-write-create /a b":                           {Kind: "write", Target: "/a b", Code: Seatbelt, Reason: "file-write-create denied"},
		"cat(7) deny(1) mach-lookup service":                                {Kind: "other", Target: "service", Code: Seatbelt, Reason: "mach-lookup denied"},
		"unknown text":                                                      {Kind: "other", Target: "unknown text", Code: Seatbelt, Reason: "denied"},
	} {
		assert.Equal(t, expected, Parse(line), line)
	}
}

func TestLogDeduplicatesIgnoresAndBounds(t *testing.T) {
	log := NewLog(map[string][]string{"*": {"/any"}, "make": {"/make"}, "npm": {"/npm"}}, "make all", nil)
	add := func(target string) { log.Add(New(settings.DeniedWrite, target, NotGranted), target) }
	for _, target := range []string{"/any/a", "/make/a", "/npm/a", "/npm/a"} {
		add(target)
	}
	kept, _ := log.GetViolations()
	assert.Equal(t, []settings.Violation{New(settings.DeniedWrite, "/npm/a", NotGranted)}, kept)

	for i := range 2 * (MaxViolations + 4) {
		add(strconv.Itoa(i / 2))
	}
	kept, dropped := log.GetViolations()
	assert.Len(t, kept, MaxViolations)
	assert.Equal(t, 5, dropped)
}

func TestFootprintIsSortedWithoutDuplicates(t *testing.T) {
	var record Record
	for _, target := range []string{"/b", "/a", "/b"} {
		record.Add(Read, target)
	}
	record.Add(Wrote, "/b")
	assert.Equal(t, settings.Footprint{Read: []string{"/a", "/b"}, Written: []string{"/b"}}, record.GetFootprint())
}
