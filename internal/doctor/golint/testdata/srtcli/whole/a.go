//srtdoctor:ignore-package srtcli this package is about the CLI

package whole
