package preset

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A variable that steers a toolchain must reach the sandbox, or the job's result would differ from the native one.

// buildVariables holds the patterns that steer every toolchain, or the C compiler that it runs.
const buildVariables = `CI NO_COLOR FORCE_COLOR SOURCE_DATE_EPOCH CC CXX CPP AR AS LD FC RANLIB CFLAGS CXXFLAGS CPPFLAGS FFLAGS LDFLAGS LDLIBS
	CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG PKG_CONFIG_* CMAKE_* MACOSX_DEPLOYMENT_TARGET SDKROOT`

// toolchainVariables holds the patterns from each toolchain's manual.
var toolchainVariables = map[settings.Preset]string{
	settings.PresetWorkDir: `MAKEFLAGS`,
	// See "go help environment", and the documentation of package runtime.
	settings.PresetGo: `GOFLAGS GOOS GOARCH GOWORK GOTOOLCHAIN GOROOT GOBIN GOEXPERIMENT GOFIPS140 GO111MODULE GOVCS GOCOVERDIR GO_EXTLINK_ENABLED
		GOPRIVATE GONOSUMDB GOSUMDB GOINSECURE GIT_ALLOW_PROTOCOL GCCGO GCCGOTOOLDIR CGO_* CC_FOR_* CXX_FOR_*
		GO386 GOAMD64 GOARM GOARM64 GOMIPS GOMIPS64 GOPPC64 GORISCV64 GOWASM GODEBUG GOGC GOMAXPROCS GOMEMLIMIT GOTRACEBACK GORACE`,
	settings.PresetNode:   `NODE_* UV_THREADPOOL_SIZE npm_config_* NPM_CONFIG_* pnpm_config_* PNPM_CONFIG_* YARN_* COREPACK_* PLAYWRIGHT_*`,
	settings.PresetPython: `PYTHON* PIP_* UV_* PYTEST_* POETRY_* PDM_* PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX`,
	settings.PresetRust:   `CARGO_* RUSTC RUSTC_* RUSTDOC RUSTFMT RUSTFLAGS RUSTDOCFLAGS RUSTUP_TOOLCHAIN RUST_*`,
	settings.PresetJava:   `JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS JDK_JAVAC_OPTIONS _JAVA_OPTIONS CLASSPATH MAVEN_* GRADLE_OPTS ORG_GRADLE_PROJECT_*`,
}

// hostOnlySetting matches the variables and settings that would not work inside: the host's proxy,
// and the locations of the caches and configuration files that a preset replaces.
var hostOnlySetting = lazy.Regexp(`(?i)proxy|(^|[-_.])(cache|cache[-_]?(dir|folder)|store[-_]?dir|state[-_]?dir|logs[-_]dir|global[-_]?folder|userconfig)$`)

// isPassedOn reports whether commands get the user's setting of a toolchain.
func isPassedOn(name, value string) bool {
	return !redact.IsSecretSetting(name, value) && !hostOnlySetting().MatchString(name)
}

// filterVariables returns the entries of env that steer the toolchain of name, without
// their credentials. It omits those that the user forwards or sets, which stay whole.
func (p project) filterVariables(name settings.Preset, env []string) (kept []string) {
	if _, isForJobs := toolchainVariables[name]; !isForJobs {
		return nil
	}
	patterns := strings.Fields(toolchainVariables[name] + " " + buildVariables)
	for _, entry := range env {
		variable, value, _ := strings.Cut(entry, "=")
		if environ.Matches(patterns, variable) && isPassedOn(variable, "") && !environ.IsForwarded(p.variables, variable) {
			kept = append(kept, variable+"="+redact.CommandOptions(value))
		}
	}
	return kept
}
