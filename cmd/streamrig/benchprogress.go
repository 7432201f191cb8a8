package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamrig/streamrig/internal/printable"
	"github.com/streamrig/streamrig/results"
	"github.com/streamrig/streamrig/workloads"
)

// logInterval spaces the lines of progress where they cannot be redrawn.
const logInterval = 10 * time.Second

// progressPrinter keeps one live line on a terminal, and prints a few plain lines elsewhere.
type progressPrinter struct {
	w        io.Writer
	lastLine time.Time
	warned   map[string]bool
}

func newProgressPrinter(w io.Writer) *progressPrinter {
	return &progressPrinter{w: w, warned: map[string]bool{}}
}

func (p *progressPrinter) print(progress workloads.Progress) {
	width := terminalWidth(p.w)
	if width > 0 {
		_, _ = io.WriteString(p.w, "\r\x1b[K")
	}
	switch {
	case progress.Result != nil:
		p.line("  " + outcome(progress.Result))
		for _, warning := range progress.Result.Warnings {
			if !p.warned[warning] {
				p.warned[warning] = true
				p.line("  warning: " + warning)
			}
		}
	case progress.Step != nil:
		p.line("  " + stepOutcome(progress.Step))
	case progress.Sample == nil:
		p.line(fmt.Sprintf("[%d/%d] %s", progress.Run, progress.Runs, progress.Title))
	case width > 0:
		text := status(progress)
		_, _ = io.WriteString(p.w, text[:min(len(text), width-1)])
	case time.Since(p.lastLine) >= logInterval:
		p.line(status(progress))
	}
}

func (p *progressPrinter) line(text string) {
	p.lastLine = time.Now()
	_, _ = fmt.Fprintln(p.w, printable.Lines(text, "    "))
}

func status(p workloads.Progress) string {
	s := p.Sample
	clock := fmt.Sprintf("%.0f/%.0fs", s.Seconds, p.Length.Seconds())
	if p.Length == 0 {
		clock = fmt.Sprintf("%.0fs", s.Seconds)
	}
	text := fmt.Sprintf("  %s %s  pub %s/s  con %s/s  backlog %s", p.Phase, clock,
		humanize.Comma(int64(s.PublishPerSec)), humanize.Comma(int64(s.ConsumePerSec)), humanize.Comma(s.Backlog))
	if s.PublishLatencyMicros != nil {
		text += fmt.Sprintf("  p99 %.1f ms", s.PublishLatencyMicros.P99/1000)
	}
	return text
}

func stepOutcome(step *results.CapacityStep) string {
	kind := "step"
	if step.Hold {
		kind = "hold"
	}
	if step.OfferedPerSec == 0 && step.Publish != nil {
		return "step at max: " + humanize.Comma(int64(step.Publish.MessagesPerSec)) + " msg/s"
	}
	return fmt.Sprintf("%s at %s msg/s: %s", kind, humanize.Comma(int64(step.OfferedPerSec)), cmp.Or(step.Missed, "kept"))
}

func outcome(run *results.Run) string {
	switch c := run.Check; {
	case run.Error != "":
		return "failed: " + run.Error
	case run.Failed():
		return fmt.Sprintf("failed: %d lost, %d corrupt, %d reordered, %d duplicated", c.Lost, c.Corrupt, c.Reordered, c.Duplicated)
	case run.Interrupted || run.Publish == nil:
		return "interrupted"
	}
	text := humanize.Comma(int64(run.Publish.MessagesPerSec+0.5)) + " msg/s"
	if len(run.Simulated) > 0 || run.Replication != nil {
		text += " (simulated)"
	}
	return text
}
