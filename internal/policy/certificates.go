package policy

import (
	"bytes"
	"path/filepath"

	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// IsCertificateFile reports whether path is a PEM file that holds certificates and no private key.
func IsCertificateFile(path string) bool {
	text, _ := privatefd.ReadRegular(path, maxConfigSize)
	return len(text) < maxConfigSize && bytes.Contains(text, []byte("CERTIFICATE-----")) && !bytes.Contains(text, []byte("PRIVATE KEY"))
}

// exposeCertificates exposes the CA certificates in the file or directory at path, and nothing else there.
func (d *maskBuilder) exposeCertificates(path string) {
	if resolved, _ := d.resolver.Resolve(path); !filepath.IsAbs(path) || !d.isHiddenByDefault(path) && !d.isHiddenByDefault(resolved) {
		return
	}
	files := []string{path}
	entries, _ := d.disk.List(path)
	for _, entry := range entries {
		files = append(files, filepath.Join(path, entry.Name()))
	}
	for _, file := range files {
		if IsCertificateFile(file) {
			d.exposePath(file)
		}
	}
}
