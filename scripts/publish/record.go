package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamrig/streamrig/results"
)

// record is what is kept of a part: NAME.json, which `streamrig report` reads, and NAME.tools.json.
type record struct {
	Document *results.Document
	Tools    readings
}

// add keeps a round's figures. Timelines and histograms would be most of the repository, and are dropped.
func (r *record) add(doc *results.Document, round int) {
	runs := doc.Runs
	if r.Document == nil {
		r.Document, doc.Runs, doc.Host.Name = doc, nil, ""
	}
	for _, run := range runs {
		run.Target, _, _ = strings.Cut(run.Target, "?")
		run.Repeat, run.Timeline, run.PartitionMessages, run.Log = round, nil, nil, ""
		replication(&run).Lag = nil
		flows := []*results.Flow{run.Publish, run.Consume}
		for _, phase := range run.Phases {
			flows = append(flows, phase.Publish, phase.Consume)
		}
		for _, flow := range flows {
			if flow != nil {
				flow.Histogram = ""
			}
		}
		r.Document.Runs = append(r.Document.Runs, run)
	}
}

func (r *record) save(dir, name string) error {
	var doc, tools []byte
	var docErr, toolsErr error
	if r.Document != nil {
		doc, docErr = json.Marshal(r.Document)
	}
	if len(r.Tools) > 0 {
		tools, toolsErr = json.Marshal(r.Tools)
	}
	if err := errors.Join(docErr, toolsErr, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return errors.Join(replace(filepath.Join(dir, name+".json"), doc), replace(filepath.Join(dir, name+".tools.json"), tools))
}

// replace removes the file if there is nothing to put in it, so that no stale figure is paired with new ones.
func replace(path string, data []byte) error {
	if data != nil {
		return os.WriteFile(path, append(data, '\n'), 0o644)
	}
	return unlessAbsent(os.Remove(path))
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// loadRecord gives an empty record for a part that has not been measured.
func loadRecord(dir, name string) (r record, err error) {
	if r.Document, err = results.Load(filepath.Join(dir, name+".json")); unlessAbsent(err) != nil {
		return r, err
	}
	text, err := os.ReadFile(filepath.Join(dir, name+".tools.json"))
	if err != nil {
		return r, unlessAbsent(err)
	}
	return r, json.Unmarshal(text, &r.Tools)
}
