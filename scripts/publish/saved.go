package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamrig/streamrig/results"
)

// saved is the records of all parts, by name.
type saved map[string]record

func loadSaved(dir string) (saved, error) {
	all := saved{}
	for _, p := range suite {
		r, err := loadRecord(dir, p.name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		all[p.name] = r
	}
	return all, nil
}

// Has reports whether a part has been measured.
func (s saved) Has(part string) bool { return s[part].Document != nil || s[part].Tools != nil }

func (s saved) runs(part string) []results.Run {
	if doc := s[part].Document; doc != nil {
		return doc.Runs
	}
	return nil
}

// series reads a query: a part, a figure or a tool's reading, and conditions that
// leave one run of each round, as in "layouts rate Ledgers partitionsPerTopic=16".
// A mistake in one is a mistake in the page, and panics.
func (s saved) series(query string) (values series) {
	words := strings.Fields(query)
	if _, ok := s[words[0]]; !ok {
		panic("no such part: " + query)
	}
	f, ok := figures[words[1]]
	if !ok {
		for _, v := range s[words[0]].Tools[words[1]] {
			values = append(values, number(v))
		}
		return values
	}
	for _, run := range s.runs(words[0]) {
		if !matches(&run, words[2:]) {
			continue
		}
		if run.Repeat != len(values)+1 {
			panic("not one run a round: " + query)
		}
		values = append(values, f.of(&run))
	}
	if len(values) == 0 && s.Has(words[0]) {
		panic("no run matches: " + query)
	}
	return values
}

// Median is that of a query's rounds.
func (s saved) Median(query string) number { return s.series(query).median() }

// Ratio is the median over the rounds of one query to another.
func (s saved) Ratio(query, to string) number { return s.series(query).over(s.series(to)).median() }

// combinations lists the values that some keys take in a part, as conditions, in the order of the runs.
func (s saved) combinations(part string, keys ...string) (all [][]string) {
	for _, run := range s.runs(part) {
		var conditions []string
		for _, key := range keys {
			conditions = append(conditions, key+"="+setting(&run, key))
		}
		if !slices.ContainsFunc(all, func(other []string) bool { return slices.Equal(other, conditions) }) {
			all = append(all, conditions)
		}
	}
	return all
}

// Command says how a part is measured.
func (s saved) Command(name string) string {
	p := suite[slices.IndexFunc(suite, func(p part) bool { return p.name == name })]
	runs := s.runs(name)
	if len(runs) == 0 {
		return fmt.Sprintf("Part `%s` has not been measured.", name)
	}
	return fmt.Sprintf("Part `%s`, %d rounds of `streamrig bench %s`:", name, runs[len(runs)-1].Repeat, p.bench)
}

// Machines describes where the parts were measured.
func (s saved) Machines() string {
	var all []string
	for _, p := range suite {
		if doc := s[p.name].Document; doc != nil {
			h := doc.Host
			text := fmt.Sprintf("%d CPUs (%s), %.0f GiB, %s %s, %s", h.CPUs, h.CPU, float64(h.MemoryBytes)/(1<<30), h.OS, h.Kernel, h.GoVersion)
			if !slices.Contains(all, text) {
				all = append(all, text)
			}
		}
	}
	return strings.Join(all, "; and ")
}
