package main

import (
	"encoding/json"
	"fmt"
	"go/version"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/srtkit/srtkit/internal/doctor/golint"
)

// isCalledByGoVet recognises the three ways in which go vet runs a tool.
func isCalledByGoVet(args []string) bool {
	return len(args) > 0 && (args[0] == "-V=full" || args[0] == "-flags" || isVetConfig(args[len(args)-1]))
}

func isVetConfig(arg string) bool { return filepath.IsAbs(arg) && filepath.Base(arg) == "vet.cfg" }

// serveGoVet does what go vet asks of its tool, and exits.
func serveGoVet(args []string) {
	if last := args[len(args)-1]; isVetConfig(last) {
		if err := checkGoVersion(last); err != nil {
			os.Exit(reportError(err))
		}
	}
	unitchecker.Main(golint.Analyzers...)
}

// tooOld finds the error of checkGoVersion in the output of go vet.
var tooOld = regexp.MustCompile(`this srtdoctor was built with .*`)

// checkGoVersion refuses a package in a newer language than this program's type
// checker knows. For a dependency, unitchecker would fail without a word.
func checkGoVersion(configFile string) error {
	data, err := os.ReadFile(configFile)
	if err != nil {
		return err
	}
	var config struct{ GoVersion string }
	if err := json.Unmarshal(data, &config); err != nil {
		return fmt.Errorf("%s: %w", configFile, err)
	}
	release, _, _ := strings.Cut(runtime.Version(), " ")
	built, needed := version.Lang(release), version.Lang(config.GoVersion)
	if built == "" || version.Compare(needed, built) <= 0 {
		return nil
	}
	return fmt.Errorf("this srtdoctor was built with %s, and cannot read the packages of %s; "+
		"rebuild it: go install github.com/srtkit/srtkit/cmd/srtdoctor@latest", built, needed)
}
