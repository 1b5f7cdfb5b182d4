package resolver

import (
	"bytes"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/srtkit/srtkit/internal/network/address"
)

func packQuery(t testing.TB, name string, recordType dnsmessage.Type) []byte {
	query, err := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: recordType, Class: dnsmessage.ClassINET}},
	}).Pack()
	require.NoError(t, err)
	return query
}

// resolveName returns the address in r's response, or else its response code.
func resolveName(t *testing.T, r *Resolver, name string, recordType dnsmessage.Type) string {
	var response dnsmessage.Message
	require.NoError(t, response.Unpack(r.Answer(packQuery(t, name, recordType))))
	require.EqualValues(t, 7, response.ID)
	if len(response.Answers) == 0 {
		return strings.TrimPrefix(response.RCode.String(), "RCode")
	}
	return netip.AddrFrom4(response.Answers[0].Body.(*dnsmessage.AResource).A).String()
}

func TestAnswers(t *testing.T) {
	r := New(ParseConfig(""), "Machine", address.ParseList([]string{"198.18.0.2:80"}))
	for _, c := range []struct {
		name       string
		recordType dnsmessage.Type
		expected   string
	}{
		{"a.test", dnsmessage.TypeA, "198.18.0.1"},
		{"A.Test", dnsmessage.TypeA, "198.18.0.1"},
		{"b.test", dnsmessage.TypeA, "198.18.0.3"}, // the policy names the address before it
		{"a.test", dnsmessage.TypeAAAA, "Success"},
		{"a.test", dnsmessage.TypeTXT, "Success"},
		{"1.0.18.198.in-addr.arpa", dnsmessage.TypePTR, "NameError"},
		{"app.localhost", dnsmessage.TypeA, "127.0.0.1"},
		{"machine", dnsmessage.TypeA, "127.0.0.1"},
		{"a.invalid", dnsmessage.TypeA, "NameError"},
		{"a.test:80 HTTP\r\nX: b.test", dnsmessage.TypeA, "NameError"},
		{"user@a.test", dnsmessage.TypeA, "NameError"},
	} {
		assert.Equal(t, c.expected, resolveName(t, r, c.name, c.recordType), "%+v", c)
	}
	assert.Equal(t, "b.test", r.LookupName(netip.MustParseAddr("198.18.0.3")))
	assert.Empty(t, r.LookupName(netip.MustParseAddr("198.18.0.2")))
}

func TestSearchExpansions(t *testing.T) {
	allowed := address.ParseList([]string{"api.example.test", "db.two.test", "*.wild.test"})
	for _, c := range []struct {
		ndots    int
		name     string
		expected bool
	}{
		{5, "api.example.test.one.test", true},
		{5, "api.example.test.wild.test", true},
		{5, "denied.example.test.one.test", true},
		{5, "a.b.wild.test", false},
		{1, "a.b.one.test", false},
		{1, "db.one.test", true},
		{1, "db.two.test", false},
		{1, "api.example.test", false},
	} {
		r := New(Config{Search: []string{"one.test", "two.test", "wild.test"}, Ndots: c.ndots}, "machine", allowed)
		assert.Equal(t, c.expected, r.isSearchExpansion(c.name), "%+v", c)
	}
}

func TestTheTableIsBounded(t *testing.T) {
	r := New(ParseConfig(""), "machine", nil)
	for i := range MaxNames {
		require.True(t, SyntheticRange.Contains(r.assignAddress(strconv.Itoa(i)+".test")))
	}
	assert.Equal(t, "ServerFailure", resolveName(t, r, "more.test", dnsmessage.TypeA))
	assert.Equal(t, "198.18.0.1", resolveName(t, r, "0.test", dnsmessage.TypeA))
	assert.Len(t, r.names, MaxNames)
}

func TestParseConfig(t *testing.T) {
	for content, expected := range map[string]Config{
		"nameserver\nnameserver bad\n;nameserver ::2":                             {[]netip.Addr{loopback}, nil, 1},
		"domain x\nsearch A.test. b # c\r\nnameserver ::1\noptions edns0 ndots:5": {[]netip.Addr{netip.IPv6Loopback()}, []string{"a.test", "b"}, 5},
	} {
		assert.Equal(t, expected, ParseConfig(content))
	}
	assert.Equal(t, map[netip.Addr][]string{loopback: {"a", "b", "c"}}, ParseHosts("127.0.0.1 A b # d\nbad e\n127.0.0.1 c x/y"))
}

func FuzzAnswer(f *testing.F) {
	f.Add(packQuery(f, "a.b.one.test", dnsmessage.TypeA), "search one.test\noptions ndots:3\n127.0.0.1 a")
	f.Fuzz(func(t *testing.T, query []byte, file string) {
		ParseHosts(file)
		r := New(ParseConfig(file), "machine", nil)
		if response := r.Answer(query); response != nil {
			require.LessOrEqual(t, len(response), maxQuerySize)
			require.Nil(t, r.Answer(response), "two resolvers could loop")
		}
		require.NotRegexp(t, `[^a-z0-9_.-]`, r.LookupName(SyntheticRange.Addr().Next()))
		r.ServeStream(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(query), io.Discard})
	})
}
