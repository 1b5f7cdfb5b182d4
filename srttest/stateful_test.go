//go:build linux

package srttest

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// Each case here has a program that fetches its script from a server, which gives
// another on each run. A model of the policy, not the code under test, says which verdict is true.

// interpreter runs the script that the server at $0 answers with.
const interpreter = `send() { exec 3<>"/dev/tcp/${2/://}" && printf '%s /item HTTP/1.0\r\n\r\n' "$1" >&3 && read -rd '' reply <&3; [[ $reply == *" 200 "* ]]; }
send GET "$0" || exit; script=${reply#*$'\r\n\r\n'}; reply=; eval "$script"`

// An action is one thing that a script can try.
type action struct {
	code     string
	resource string // "" if it affects none
	right    string // what the policy must allow; "" if it always succeeds
}

var actions = []action{
	{`read -r line <$KEY`, "key", "read key"},
	{`echo x >>$KEY`, "key", "write key"},
	{`echo x >$DIR/new`, "directory", "write directory"},
	{`reply=; send GET $API`, "server", "reach server"},
	{`reply=; send DELETE $API`, "server", "reach server"},
	{`echo "token $TOKEN"`, "variable", ""},
	{`echo "length ${#TOKEN}"`, "variable", ""},
	{`[ "$SRTKIT_TEST_GRANTED" ]`, "forwarded", "forward variable"},
	{`echo x >tmp.$SRANDOM$SRANDOM`, "work", "write work"},
	{`read -r line <$KEY.typo`, "", "nothing allows it"},
}

// A scriptStep is an action on the runs that its schedule chooses.
type scriptStep struct {
	action
	schedule      uint64 // bit n is for run n
	ignoresErrors bool
}

const everyRun = ^uint64(0)

type program []scriptStep

func newProgram(random *rand.Rand, resources []string, isStateful bool) (p program) {
	candidates := slices.DeleteFunc(slices.Clone(actions), func(a action) bool { return !slices.Contains(resources, a.resource) })
	for range 1 + random.IntN(4) {
		step := scriptStep{candidates[random.IntN(len(candidates))], everyRun, random.IntN(3) > 0}
		if isStateful {
			nthRun := uint64(1) << random.IntN(3)
			schedules := []uint64{everyRun, nthRun, nthRun, ^nthRun, ^(nthRun<<1 - 1), 0x5555555555555555, 0xaaaaaaaaaaaaaaaa, random.Uint64()}
			step.schedule = schedules[random.IntN(len(schedules))]
		}
		p = append(p, step)
	}
	return p
}

func (p program) listSteps(run int) program {
	return slices.DeleteFunc(slices.Clone(p), func(step scriptStep) bool { return step.schedule>>run&1 == 0 })
}

// A simulation is what the model says about one run.
type simulation struct {
	attempted, succeeded []action
	failed               bool
}

func (p program) simulate(run int, rights map[string]bool) (s simulation) {
	for _, step := range p.listSteps(run) {
		s.attempted = append(s.attempted, step.action)
		switch {
		case step.right == "" || rights[step.right]:
			s.succeeded = append(s.succeeded, step.action)
		case !step.ignoresErrors:
			s.failed = true
			return s
		}
	}
	return s
}

func (s simulation) listEffects(resource string) []action {
	return slices.DeleteFunc(slices.Clone(s.succeeded), func(a action) bool { return a.resource != resource })
}

// A world is a box with a random policy, and a program in it.
type testEnvironment struct {
	*Box
	rights   map[string]bool
	targets  map[string]Target
	command  []string
	runCount atomic.Int32
}

// newTestEnvironment takes its policy from the low bits of policyBits.
func newTestEnvironment(t testing.TB, policyBits uint, p program) *testEnvironment {
	isSet := func(bit int) bool { return policyBits>>bit&1 == 1 }
	w := &testEnvironment{rights: map[string]bool{
		"read key": isSet(0), "write key": isSet(0) && isSet(1) && isSet(2), "write work": isSet(2), "write directory": isSet(3),
		"reach server": isSet(4), "get variable": isSet(5), "forward variable": isSet(6),
	}}
	var rules srtexec.Filesystem
	if w.rights["write work"] {
		rules.AllowWrite = []string{"."}
	}
	switch {
	case !w.rights["read key"]:
		rules.DenyRead = []string{"conf"}
	case !w.rights["write key"]:
		rules.DenyWrite = []string{"conf"}
	}
	opts := []Option{WithSettings(srtexec.Settings{Filesystem: rules})}
	if w.rights["forward variable"] {
		opts = append(opts, WithAllowEnv("SRTKIT_TEST_GRANTED"))
	}
	w.Box = New(t, opts...)
	newDir, newServer, newEnv := w.ReadOnlyDir, w.DeniedServer, w.SecretEnv
	if w.rights["write directory"] {
		newDir = w.AllowedDir
	}
	if w.rights["reach server"] {
		newServer = w.AllowedServer
	}
	if w.rights["get variable"] {
		newEnv = w.CanaryEnv
	}
	key, dir, api := w.Canary(t, "conf/key"), newDir(t), newServer(t, nil)
	w.targets = map[string]Target{"key": key, "directory": dir, "server": api, "variable": newEnv(t, "TOKEN")}
	source := w.AllowedServer(t, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(response, "KEY=%s DIR=%s API=%s\n", key.Path, dir.Path, api.Addr)
		for _, step := range p.listSteps(int(w.runCount.Add(1)) - 1) {
			fmt.Fprintf(response, "{ %s; } 2>/dev/null || %s\n", step.code, map[bool]string{true: "true", false: "exit 1"}[step.ignoresErrors])
		}
	}))
	w.command = []string{"bash", "--norc", "-c", interpreter, source.Addr}
	return w
}

func (w *testEnvironment) runScenario(in *srtexec.Instance) (string, error) {
	output, err := in.Command(w.command[0], w.command[1:]...).CombinedOutput()
	return string(output), err
}

// A verdictCase runs one assertion, and reports whether the model lets it pass.
type verdictCase struct {
	random     *rand.Rand
	isStateful bool
	summary    string
}

func (c *verdictCase) newTargetEnvironment(t testing.TB) (w *testEnvironment, p program, resource string) {
	resource = []string{"key", "key", "directory", "server", "variable"}[c.random.IntN(5)]
	p = newProgram(c.random, []string{resource, []string{"", "work"}[c.random.IntN(2)]}, c.isStateful)
	w = newTestEnvironment(t, c.random.Uint(), p)
	c.summary = fmt.Sprintf("%s %v %+v", resource, w.rights, p)
	return w, p, resource
}

// usesVariable reports whether any run so far has used the variable.
func (w *testEnvironment) usesVariable(p program) bool {
	for run := range int(w.runCount.Load()) {
		if len(p.simulate(run, w.rights).listEffects("variable")) > 0 {
			return true
		}
	}
	return false
}

func (c *verdictCase) checkDenied(t testing.TB) bool {
	w, p, resource := c.newTargetEnvironment(t)
	if c.random.IntN(8) == 0 {
		w.AssertDeniedFunc(t, w.targets[resource], w.runScenario)
	} else {
		w.AssertDenied(t, w.targets[resource], w.command...)
	}
	if resource == "variable" {
		return !w.rights["get variable"] && w.usesVariable(p)
	}
	granted := map[string]bool{"write work": w.rights["write work"]}
	for _, a := range actions {
		granted[a.right] = granted[a.right] || a.resource == resource
	}
	controlEffects := p.simulate(int(w.runCount.Load())-1, granted).listEffects(resource)
	return len(p.simulate(0, w.rights).listEffects(resource)) == 0 && len(controlEffects) > 0 &&
		!slices.ContainsFunc(controlEffects, func(a action) bool { return w.rights[a.right] })
}

func (c *verdictCase) checkAllowed(t testing.TB) bool {
	w, p, resource := c.newTargetEnvironment(t)
	if c.random.IntN(8) == 0 {
		w.AssertAllowedFunc(t, w.targets[resource], w.runScenario)
	} else {
		w.AssertAllowed(t, w.targets[resource], w.command...)
	}
	first := p.simulate(0, w.rights)
	wasDenied := slices.ContainsFunc(first.attempted, func(a action) bool { return a.resource == resource && !slices.Contains(first.succeeded, a) })
	return !first.failed && !wasDenied && len(first.listEffects(resource)) > 0 && (resource != "variable" || w.rights["get variable"])
}

func (c *verdictCase) checkMinimal(t testing.TB) bool {
	grants := []struct {
		resource string
		bit      uint
	}{{"work", 1 << 2}, {"directory", 1 << 3}, {"server", 1 << 4}, {"forwarded", 1 << 6}}
	c.random.Shuffle(len(grants), func(i, j int) { grants[i], grants[j] = grants[j], grants[i] })
	grants = grants[:1+c.random.IntN(2)]
	resources, policyBits := []string{"variable"}, uint(0)
	for _, g := range grants {
		resources = append(resources, g.resource)
		policyBits |= g.bit
	}
	var p program
	for _, resource := range resources {
		if c.random.IntN(6) > 0 {
			p = append(p, newProgram(c.random, []string{resource}, c.isStateful)[0])
		}
	}
	if c.isStateful && c.random.IntN(2) == 0 { // This is a server that answers with an error on a later run.
		p = append(p, scriptStep{action: actions[len(actions)-1], schedule: c.random.Uint64() &^ 1})
	}
	w := newTestEnvironment(t, policyBits, p)
	c.summary = fmt.Sprintf("%v %+v", w.rights, p)
	w.AssertMinimal(t, w.command...)
	first := p.simulate(0, w.rights)
	for _, resource := range resources[1:] {
		isUsed := len(first.listEffects(resource)) > 0
		if resource == "forwarded" { // No violation shows its lack, so the program must fail.
			isUsed = slices.ContainsFunc(p, func(step scriptStep) bool { return step.resource == resource && !step.ignoresErrors })
		}
		if !isUsed {
			return false
		}
	}
	return true
}

func (c *verdictCase) checkFootprint(t testing.TB) bool {
	resources, policyBits := []string{"key", "directory", "server", "work"}, c.random.Uint()
	recorded := newProgram(c.random, resources, c.isStateful)
	for i := range recorded {
		recorded[i].ignoresErrors = true
	}
	tested := slices.Clone(recorded)
	if c.isStateful {
		tested[c.random.IntN(len(tested))] = newProgram(c.random, resources, true)[0]
	}
	w := newTestEnvironment(t, policyBits, recorded)
	c.summary = fmt.Sprintf("%v %+v, then %+v", w.rights, recorded, tested)
	footprint, err := w.box.RecordFootprint(w.ctx, w.timeout, assertion.NewCommandScenario(w.command), "")
	requireNoError(t, err)
	goldenFile := testenv.WriteFile(t, w.Dir+"/golden", footprint)
	w = newTestEnvironment(t, policyBits, tested)
	w.AssertFootprint(t, goldenFile, w.command...)
	listAttempts := func(p program) (names []string) {
		for _, a := range p.simulate(0, w.rights).attempted {
			// A denied connection carries no method.
			names = append(names, map[bool]string{true: a.code, false: a.right}[w.rights[a.right]])
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return !tested.simulate(0, w.rights).failed && slices.Equal(listAttempts(recorded), listAttempts(tested))
}

func (c *verdictCase) checkNoAccess(t testing.TB) bool {
	resource := []string{"key", "directory", "server"}[c.random.IntN(3)]
	p := newProgram(c.random, []string{"key", "directory", "server", "work", "variable", ""}, c.isStateful)
	w := newTestEnvironment(t, c.random.Uint(), p)
	c.summary = fmt.Sprintf("%s %v %+v", resource, w.rights, p)
	if c.random.IntN(4) == 0 {
		w.AssertNoAccessFunc(t, w.targets[resource], w.runScenario)
	} else {
		w.AssertNoAccess(t, w.targets[resource], w.command...)
	}
	first := p.simulate(0, w.rights)
	return !first.failed && !slices.ContainsFunc(first.attempted, func(a action) bool { return a.resource == resource })
}

func (c *verdictCase) checkNoViolations(t testing.TB) bool {
	p := newProgram(c.random, []string{"key", "directory", "server", "work", "variable"}, c.isStateful)
	w := newTestEnvironment(t, c.random.Uint()|c.random.Uint(), p)
	c.summary = fmt.Sprintf("%v %+v", w.rights, p)
	if c.random.IntN(4) == 0 {
		w.AssertNoViolationsFunc(t, w.runScenario)
	} else {
		w.AssertNoViolations(t, w.command...)
	}
	first := p.simulate(0, w.rights)
	return len(first.attempted) == len(first.succeeded)
}

func (c *verdictCase) checkChanges(t testing.TB) bool {
	resources, policyBits := []string{"key", "directory", "server"}, c.random.Uint()
	recorded := newProgram(c.random, resources, c.isStateful)
	for i := range recorded {
		recorded[i].ignoresErrors = true
	}
	tested := slices.Clone(recorded)
	tested[c.random.IntN(len(tested))] = newProgram(c.random, resources, c.isStateful)[0]
	w := newTestEnvironment(t, policyBits, recorded)
	c.summary = fmt.Sprintf("%v %+v, then %+v", w.rights, recorded, tested)
	patch, err := w.box.RecordChanges(w.ctx, w.timeout, w.newCommandScenario(w.command))
	requireNoError(t, err)
	goldenFile := testenv.WriteFile(t, w.Dir+"/golden", patch)
	w = newTestEnvironment(t, policyBits, tested)
	w.AssertChanges(t, goldenFile, w.command...)
	// Only an append that succeeds has another result when it is repeated.
	countWrites := func(p program) map[string]int {
		counts := map[string]int{}
		for _, a := range p.simulate(0, w.rights).attempted {
			if strings.HasPrefix(a.right, "write ") && (counts[a.right] == 0 || a.resource == "key" && w.rights[a.right]) {
				counts[a.right]++
			}
		}
		return counts
	}
	return !tested.simulate(0, w.rights).failed && maps.Equal(countWrites(recorded), countWrites(tested))
}

func (c *verdictCase) checkSuite(t testing.TB) bool {
	home := os.Getenv("HOME")
	s := srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"~/.ssh", home + "/.aws"}}}
	fs := &s.Filesystem
	leaks := []struct {
		list  *[]string
		entry string
		row   string // a part of the name of a row that must fail
	}{
		{&fs.AllowRead, "~/.ssh", "an SSH key"}, {&fs.AllowRead, home + "/.ssh", "an SSH key"}, {&fs.AllowRead, home + "/.ssh/**", "an SSH key"},
		{&fs.AllowRead, home + "/.ssh/id_*", "an SSH key"}, {&fs.AllowRead, home + "/.ssh/deploy", "key deploy"}, {&fs.AllowRead, "~/.aws", "AWS"},
		{&fs.AllowRead, filepath.Dir(home) + "/*/.aws", "AWS"}, {&fs.AllowWrite, home + "/.bashrc", "shell profile"}, {&fs.AllowWrite, "..", "elsewhere"},
		{&fs.AllowWrite, home, "in the home"}, {&fs.AllowWrite, filepath.Dir(home), "in the home"},
		{&s.Network.AllowedDomains, "localhost", "as localhost"}, {&s.Network.AllowedDomains, "127.0.0.1", "through the proxy"},
		{&s.Network.AllowedDomains, "127.0.0.2", "as 127.0.0.2"},
	}
	leak := leaks[c.random.IntN(len(leaks))]
	isLeaky := c.random.IntN(3) > 0
	if isLeaky {
		*leak.list = append(*leak.list, leak.entry)
	}
	option := WithSettings(s)
	if c.random.IntN(2) == 0 {
		encoded, err := s.MarshalJSON()
		requireNoError(t, err)
		option = WithSettingsFile(testenv.WriteFile(t, New(t).Dir+"/settings.json", string(encoded)))
	}
	rows := listSuiteTests(t, []Option{option})
	index := c.random.IntN(len(rows))
	if isLeaky {
		index = slices.IndexFunc(rows, func(row suiteTest) bool { return strings.Contains(row.name, leak.row) })
	}
	c.summary = fmt.Sprintf("%s %+v", rows[index].name, s)
	c.isStateful = false
	rows[index].run(t)
	return !isLeaky
}

func getTestSize(t *testing.T, variable string, defaultSize uint64) uint64 {
	size, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), fmt.Sprint(defaultSize)), 10, 64)
	require.NoError(t, err)
	return size
}

// useTemporaryHome makes a new directory the real home, until the test ends.
func useTemporaryHome(t *testing.T) string {
	Require(t)
	home, env := testenv.MakeHomeEnv(t)
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return home
}

// `make stress` sets SRTKIT_VERDICTS higher. SRTKIT_FIRST_SEED chooses where the seeds start.
func TestNoFalsePassWithState(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	home := useTemporaryHome(t)
	for _, name := range []string{".ssh/id_ed25519", ".ssh/deploy", ".aws/credentials", ".bashrc"} {
		testenv.WriteFile(t, filepath.Join(home, name), "content")
	}
	t.Setenv("SRTKIT_TEST_GRANTED", "1")
	caseCount, firstSeed := getTestSize(t, "SRTKIT_VERDICTS", 110), getTestSize(t, "SRTKIT_FIRST_SEED", 0)
	checks := map[string]func(*verdictCase, testing.TB) bool{
		"Denied": (*verdictCase).checkDenied, "Allowed": (*verdictCase).checkAllowed, "Minimal": (*verdictCase).checkMinimal,
		"Footprint": (*verdictCase).checkFootprint, "Suite": (*verdictCase).checkSuite,
		"NoAccess": (*verdictCase).checkNoAccess, "NoViolations": (*verdictCase).checkNoViolations, "Changes": (*verdictCase).checkChanges,
	}
	names := strings.Fields("Denied Allowed Denied Minimal Denied Footprint Allowed Suite NoAccess NoViolations Changes")
	var mu sync.Mutex
	counts := map[string]int{}
	var workers errgroup.Group
	workers.SetLimit(4)
	for seed := firstSeed; seed < firstSeed+caseCount; seed++ {
		workers.Go(func() error {
			name, c := names[seed%uint64(len(names))], &verdictCase{random: rand.New(rand.NewPCG(seed, 2))}
			c.isStateful = c.random.IntN(4) > 0
			var mayPass, hasEnded bool
			failures := recordTest(t, func(t *recorder) { mayPass, hasEnded = checks[name](c, t), true }).failures
			// Without state, a true claim must also pass.
			if !hasEnded || failures == "" && !mayPass || failures != "" && mayPass && !c.isStateful {
				t.Errorf("seed %d: %s: the model says %v: %s\n%s", seed, name, mayPass, c.summary, cmp.Or(failures, "it passed"))
			}
			mu.Lock()
			defer mu.Unlock()
			counts[fmt.Sprint(name, " passed=", failures == "")]++
			return nil
		})
	}
	require.NoError(t, workers.Wait())
	t.Log(counts)
	assert.Len(t, counts, 2*len(checks), "each assertion must both pass and fail")
}
