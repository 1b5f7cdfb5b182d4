package settings

// Credentials names the files and variables whose real values the command must not see.
type Credentials struct {
	Files                []CredentialFile   `json:"files,omitzero"`                // to deny or mask
	EnvVars              []CredentialEnvVar `json:"envVars,omitzero"`              // to deny or mask
	AllowPlaintextInject bool               `json:"allowPlaintextInject,omitzero"` // sends real values without TLS too
	AWSPairs             []AWSPair          `json:"awsPairs,omitzero"`             // for variables that lack AWS's usual names
	SigV4                SigV4              `json:"sigv4,omitzero"`                // for AWS requests that cannot be signed again
}

// A CredentialFile is withheld, or replaced by a substitute that the proxy swaps
// back on the way out.
type CredentialFile struct {
	Path             string   `json:"path"`                      // as in Filesystem
	Mode             string   `json:"mode"`                      // "deny" or "mask"
	Extract          string   `json:"extract,omitzero"`          // a regular expression whose first group is the secret; "" masks it all
	OnExtractNoMatch string   `json:"onExtractNoMatch,omitzero"` // "deny", which "" means too; "error"; or "warn", which leaves it readable
	Decode           string   `json:"decode,omitzero"`           // "jwt" masks tokens so that they still parse
	MaskClaims       []string `json:"maskClaims,omitzero"`       // with Decode, masks only these claims
	MaskDuplicates   bool     `json:"maskDuplicates,omitzero"`   // masks copies of the secret that Extract misses
	InjectHosts      []string `json:"injectHosts,omitzero"`      // who gets the real value; nil means every allowed host
}

// A CredentialEnvVar is to a variable what a [CredentialFile] is to a file.
type CredentialEnvVar struct {
	Name             string   `json:"name"`                      // of the variable
	Mode             string   `json:"mode"`                      // "deny" or "mask"
	Extract          string   `json:"extract,omitzero"`          // as in CredentialFile
	OnExtractNoMatch string   `json:"onExtractNoMatch,omitzero"` // as in CredentialFile
	Decode           string   `json:"decode,omitzero"`           // as in CredentialFile
	MaskClaims       []string `json:"maskClaims,omitzero"`       // as in CredentialFile
	InjectHosts      []string `json:"injectHosts,omitzero"`      // as in CredentialFile
}

// An AWSPair links masked variables so that the proxy can sign requests again.
type AWSPair struct {
	AccessKeyIDVar     string `json:"accessKeyIdVar"`           // in place of AWS_ACCESS_KEY_ID
	SecretAccessKeyVar string `json:"secretAccessKeyVar"`       // in place of AWS_SECRET_ACCESS_KEY
	SessionTokenVar    string `json:"sessionTokenVar,omitzero"` // in place of AWS_SESSION_TOKEN
}

// SigV4 says what happens to AWS requests that cannot be signed again. Each
// field is "deny", which "" means too, or "passthrough".
type SigV4 struct {
	Streaming string `json:"streaming,omitzero"` // uploads that are signed in chunks
	Presigned string `json:"presigned,omitzero"` // URLs that hold their signature
	SigV4A    string `json:"sigv4a,omitzero"`    // asymmetric signatures
}
