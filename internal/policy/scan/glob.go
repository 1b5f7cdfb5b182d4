package scan

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// A Glob is a pattern in srt's syntax, relative to a directory: * and ? within
// a name, [a-z] sets without negation, and ** across directories. Unlike in
// most glob libraries, braces and backslashes are plain text.
//
// It simulates a nondeterministic automaton, so matching is linear in the path for any pattern.
type Glob struct {
	steps []step
	part  string // a substring of every matching name; much cheaper to search for
}

type stepKind byte

const (
	inRanges stepKind = iota // one character
	inName                   // one character other than a slash
	star
	globstar
	maySkip // the globstar and slash that follow may be left out
)

// A step is one element of a pattern. As in JavaScript, a character is a UTF-16 unit.
type step struct {
	kind   stepKind
	ranges [][2]uint16
}

func encodeUTF16(s string) []uint16 { return utf16.Encode([]rune(s)) }

func compileLiteral(text string) (steps []step) {
	for _, c := range encodeUTF16(text) {
		steps = append(steps, step{inRanges, [][2]uint16{{c, c}}})
	}
	return steps
}

// CompileGlob never fails: brackets that form no valid set are literal text, as in srt.
func CompileGlob(pattern string) Glob {
	var g Glob
	for rest := pattern; rest != ""; {
		var steps []step
		steps, rest = parseElement(rest)
		g.steps = append(g.steps, steps...)
	}
	// After the last element that can match a slash, the pattern matches the base name alone.
	name := pattern[strings.LastIndexAny(pattern, "/]")+1:]
	if i := strings.LastIndex(name, "**"); i >= 0 {
		name = name[i:]
	}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '*' || r == '?' || r == '\ufffd' }) {
		if len(part) > len(g.part) {
			g.part = part
		}
	}
	return g
}

func parseElement(pattern string) (steps []step, rest string) {
	switch pattern[0] {
	case '?':
		return []step{{kind: inName}}, pattern[1:]
	case '*':
		rest = strings.TrimLeft(pattern, "*")
		stars := len(pattern) - len(rest)
		var directories []step
		if stars >= 2 && strings.HasPrefix(rest, "/") {
			directories = append([]step{{kind: maySkip}, {kind: globstar}}, compileLiteral("/")...)
			stars, rest = stars-2, rest[1:]
		}
		return append([][]step{nil, {{kind: star}}, {{kind: globstar}}}[min(stars, 2)], directories...), rest
	case '[':
		members, rest, closed := strings.Cut(pattern[1:], "]")
		if ranges := parseSet(encodeUTF16(members)); closed && ranges != nil {
			return []step{{inRanges, ranges}}, rest
		}
		return compileLiteral("["), pattern[1:]
	}
	end := strings.IndexAny(pattern+"*", "*?[")
	return compileLiteral(pattern[:end]), pattern[end:]
}

// parseSet returns nil if members is not a valid set.
func parseSet(members []uint16) (ranges [][2]uint16) {
	for i := 0; i < len(members); i++ {
		from := members[i]
		if i+2 < len(members) && members[i+1] == '-' {
			i += 2
		}
		if members[i] < from {
			return nil
		}
		ranges = append(ranges, [2]uint16{from, members[i]})
	}
	return ranges
}

// A matchState is the indexes of the steps of a Glob that may come next. It is empty once nothing can match.
type matchState []int

func (g Glob) getStartState() matchState { return g.addStep(nil, 0) }

// addStep adds step i to p, with the steps that can follow it without a character.
func (g Glob) addStep(p matchState, i int) matchState {
	if slices.Contains(p, i) {
		return p
	}
	p = append(p, i)
	if i == len(g.steps) {
		return p
	}
	switch g.steps[i].kind {
	case maySkip:
		return g.addStep(g.addStep(p, i+1), i+3)
	case star, globstar:
		return g.addStep(p, i+1)
	}
	return p
}

func (g Glob) consumeText(from matchState, text string) matchState {
	p, next := slices.Clone(from), make(matchState, 0, len(from)+4)
	for _, c := range encodeUTF16(text) {
		next = next[:0]
		for _, i := range p {
			if i == len(g.steps) {
				continue
			}
			switch s := g.steps[i]; {
			case s.kind == globstar || s.kind == star && c != '/':
				next = g.addStep(next, i)
			case s.kind == inName && c != '/' || slices.ContainsFunc(s.ranges, func(r [2]uint16) bool { return r[0] <= c && c <= r[1] }):
				next = g.addStep(next, i+1)
			}
		}
		p, next = next, p
	}
	return p
}

func (g Glob) matchesFrom(p matchState, name string) bool {
	return strings.Contains(name, g.part) && slices.Contains(g.consumeText(p, name), len(g.steps))
}

// Match reports whether the entry called name matches, in dir, which is empty or ends in a slash.
func (g Glob) Match(dir, name string) bool {
	return strings.Contains(name, g.part) && g.matchesFrom(g.consumeText(g.getStartState(), dir), name)
}

// Covers reports whether path, or a directory above it, matches.
func (g Glob) Covers(path string) bool {
	if !strings.Contains(path, g.part) {
		return false
	}
	p := g.getStartState()
	for name := range strings.SplitSeq(path, "/") {
		if g.matchesFrom(p, name) {
			return true
		}
		p = g.consumeText(p, name+"/")
	}
	return false
}

// LeadsThrough reports whether the pattern selects dir as an ancestor of a match, as
// "conf/*.json" does conf. A leading ** selects no directory.
func (g Glob) LeadsThrough(dir string) bool {
	start := g.getStartState()
	return slices.ContainsFunc(g.consumeText(start, dir+"/"), func(i int) bool { return !slices.Contains(start, i) })
}
