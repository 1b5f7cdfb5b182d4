package settings

import "encoding/json"

// Network says what may be reached through srt's proxy. The zero value allows nothing.
type Network struct {
	// AllowedDomains has entries such as "example.com", "*.example.com" and "127.0.0.1:5432".
	AllowedDomains []string `json:"allowedDomains"`
	// DeniedDomains wins over AllowedDomains.
	DeniedDomains []string `json:"deniedDomains"`
	// DeniedDomainReasons gives the Reason of a [Violation], by entry of DeniedDomains.
	DeniedDomainReasons map[string]string `json:"deniedDomainReasons,omitzero"`

	AllowRead  []Rule `json:"allowRead,omitzero"`  // where GET and HEAD requests may go
	AllowWrite []Rule `json:"allowWrite,omitzero"` // where other requests may go
	AskRead    []Rule `json:"askRead,omitzero"`    // where srt would ask about any request; srtkit gives it nobody to ask
	AskWrite   []Rule `json:"askWrite,omitzero"`   // likewise, for requests other than GET and HEAD
	DenyRead   []Rule `json:"denyRead,omitzero"`   // where no request may go
	DenyWrite  []Rule `json:"denyWrite,omitzero"`  // where only GET and HEAD requests may go

	// Default must be "deny" when [Settings.Default] is "allow".
	Default string `json:"default,omitzero"`
	// StrictAllowlist refuses a host that no rule names without asking anybody.
	StrictAllowlist bool `json:"strictAllowlist,omitzero"`
	// DeniedResolvedAddresses lists addresses and CIDR ranges that an allowed name must not lead to.
	DeniedResolvedAddresses []string `json:"deniedResolvedAddresses,omitzero"`

	// AllowAllUnixSockets lets commands reach every socket that they can see, such as Docker's.
	AllowAllUnixSockets bool `json:"allowAllUnixSockets,omitzero"`
	// AllowUnixSockets lists the sockets, or directories of them, that commands may make and reach.
	AllowUnixSockets []string `json:"allowUnixSockets,omitzero"`
	// AllowLocalBinding lets commands on macOS use any port of the host's loopback.
	AllowLocalBinding bool `json:"allowLocalBinding,omitzero"`
	// AllowLocalPorts lets commands on macOS reach these ports of the host's loopback, past the proxy.
	AllowLocalPorts []int `json:"allowLocalPorts,omitzero"`
	// AllowMachLookup lists further system services that commands on macOS may use.
	AllowMachLookup []string `json:"allowMachLookup,omitzero"`

	// HTTPProxyPort is a proxy of your own on the host's loopback, which then judges in place of srt's.
	HTTPProxyPort int `json:"httpProxyPort,omitzero"`
	// SOCKSProxyPort is HTTPProxyPort for SOCKS.
	SOCKSProxyPort int `json:"socksProxyPort,omitzero"`
	// MITMProxy takes over some of the allowed domains.
	MITMProxy MITMProxy `json:"mitmProxy,omitzero"`
	// ParentProxy replaces the proxy that the caller's variables name.
	ParentProxy ParentProxy `json:"parentProxy,omitzero"`
	// TLSTerminate lets the proxy read HTTPS requests. Nil leaves TLS alone.
	TLSTerminate *TLSTerminate `json:"tlsTerminate,omitzero"`

	// AllowPlaintextHeaderSet lets the proxy add headers to requests that travel without TLS.
	AllowPlaintextHeaderSet bool `json:"allowPlaintextHeaderSet,omitzero"`
	// StripResponseHeaders lists headers that commands never get back.
	StripResponseHeaders []string `json:"stripResponseHeaders,omitzero"`
	// RefuseOpaqueTunnels refuses any connection whose requests the proxy cannot read.
	RefuseOpaqueTunnels bool `json:"refuseOpaqueTunnels,omitzero"`
	// RequireHostMatch refuses a request that names one host and is sent to another.
	RequireHostMatch bool `json:"requireHostMatch,omitzero"`
	// AmbiguousRequestTarget chooses how srt treats a path, such as /a/../b, that servers read differently.
	AmbiguousRequestTarget string `json:"ambiguousRequestTarget,omitzero"`
}

// A Rule matches HTTP requests by host and path.
type Rule struct {
	Path     []string        `json:"path,omitzero"`     // such as "example.com/api/**"
	When     json.RawMessage `json:"when,omitzero"`     // a condition; srtkit cannot judge one, so srt refuses the request
	Unless   []Rule          `json:"unless,omitzero"`   // exceptions
	Reason   string          `json:"reason,omitzero"`   // for the Violation
	YesLasts string          `json:"yesLasts,omitzero"` // how much an answer to an ask rule may cover
}

// TLSTerminate lets the proxy read HTTPS requests. The zero value uses a
// throwaway certificate authority.
type TLSTerminate struct {
	CACertPath         string   `json:"caCertPath,omitzero"`         // an authority of your own
	CAKeyPath          string   `json:"caKeyPath,omitzero"`          // its key
	ExcludeDomains     []string `json:"excludeDomains,omitzero"`     // whose TLS is left alone
	ExtraCACertPaths   []string `json:"extraCaCertPaths,omitzero"`   // further authorities for commands to trust
	MaxTunnels         int      `json:"maxTunnels,omitzero"`         // at once; zero means 256
	HandshakeTimeoutMS int      `json:"handshakeTimeoutMs,omitzero"` // zero means 10,000
}

// MITMProxy sends some domains to a proxy on a Unix socket.
type MITMProxy struct {
	SocketPath string   `json:"socketPath"`       // where that proxy listens
	Domains    []string `json:"domains,omitzero"` // each must be allowed too
}

// ParentProxy is the proxy that srt's own proxy goes through. For a field that
// is empty, srt reads the caller's variable of that name.
type ParentProxy struct {
	HTTP  string `json:"http,omitzero"`  // its URL, for plain requests
	HTTPS string `json:"https,omitzero"` // its URL, for tunnels
	// NoProxy lists, with commas, the hosts to reach directly. "," lists none,
	// and is how an empty string in a file is read.
	NoProxy string `json:"noProxy,omitzero"`
}
