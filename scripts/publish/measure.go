package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/streamrig/streamrig/results"
)

// lab is a scratch directory, and the servers that run in it.
type lab struct {
	options
	dir, streamrig string
	peers          []peer
	// targets are ours, and then those of the peers.
	targets []string
	stops   []func() error
}

// measure saves each part as soon as it is whole. One that fails keeps its earlier results.
func measure(ctx context.Context, parts []part, o options) (err error) {
	l := &lab{options: o, targets: []string{"local"}}
	if l.dir, err = os.MkdirTemp("", "streamrig-publish-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.stopServers(), os.RemoveAll(l.dir)) }()
	l.streamrig = filepath.Join(l.dir, "streamrig")
	if _, err := output(command(ctx, "go", "build", "-o", l.streamrig, "./cmd/streamrig")); err != nil {
		return err
	}
	for _, p := range parts {
		if partErr := l.measure(ctx, p); partErr != nil {
			fmt.Fprintln(os.Stderr, partErr)
			// A peer may be in any state after a failure.
			err = errors.Join(err, fmt.Errorf("part %s failed", p.name), l.stopServers())
		}
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

func (l *lab) measure(ctx context.Context, p part) error {
	if err := l.usePeers(ctx, p.peers); err != nil {
		return err
	}
	rounds := p.rounds
	if l.rounds > 0 {
		rounds = l.rounds
	}
	saved := record{Tools: readings{}}
	for round := 1; round <= rounds; round++ {
		fmt.Fprintf(os.Stderr, "%s %s, round %d of %d\n", time.Now().Format(time.TimeOnly), p.name, round, rounds)
		for _, t := range p.tools {
			if err := t(ctx, l, saved.Tools); err != nil {
				return err
			}
		}
		if p.bench == "" {
			continue
		}
		doc, err := l.bench(ctx, p.benchArgs(), l.targetsOf(p)...)
		if err != nil {
			return err
		}
		saved.add(doc, round)
		if slices.Equal(p.peers, atFullRate) {
			time.Sleep(pulsarCleansUp)
		}
	}
	return saved.save(publishedDir, p.name)
}

func (l *lab) targetsOf(p part) []string {
	if !p.unsyncedKafka {
		return l.targets
	}
	unsynced := strings.Replace(l.targets[1], "name=apache-kafka", "name=apache-kafka-unsynced&fsync=false", 1)
	return slices.Insert(slices.Clone(l.targets), 2, unsynced)
}

// bench fails if any run does, so nothing is published of a round that lost a message.
func (l *lab) bench(ctx context.Context, args []string, targets ...string) (*results.Document, error) {
	args = append(args, "--json", "--out", filepath.Join(l.dir, "results"))
	for _, target := range targets {
		args = append(args, "--target", target)
	}
	out, err := output(command(ctx, l.streamrig, args...))
	if err != nil {
		return nil, err
	}
	return results.Read(bytes.NewReader(out))
}

func (l *lab) usePeers(ctx context.Context, peers []peer) error {
	if slices.Equal(l.peers, peers) {
		return nil
	}
	if err := l.stopServers(); err != nil {
		return err
	}
	l.peers = peers
	for _, p := range peers {
		if err := l.startPeer(ctx, p); err != nil {
			return err
		}
	}
	if slices.Equal(peers, bookKeeper) {
		return l.startBookie(ctx)
	}
	return nil
}

func (l *lab) startPeer(ctx context.Context, p peer) error {
	dir := filepath.Join(l.dir, p.kind)
	start := command(ctx, "scripts/peer", "start", p.kind, dir)
	start.Env = append(os.Environ(), "PEER_JOURNAL="+p.journal, "PEER_CONFIG="+dir+".properties")
	if err := os.WriteFile(dir+".properties", []byte(p.config+"\n"), 0o644); err != nil {
		return err
	}
	out, err := output(start)
	if err != nil {
		return err
	}
	l.stops = append(l.stops, func() error {
		_, err := output(command(context.WithoutCancel(ctx), "scripts/peer", "stop", dir))
		return errors.Join(err, os.RemoveAll(dir))
	})
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	target := lines[len(lines)-1]
	l.targets = append(l.targets, target)
	_, err = l.bench(ctx, append(part{bench: p.warmup}.benchArgs(), "--warmup", l.jvmWarmup.String(), "--duration", "1s"), target)
	return err
}

// startBookie puts our bookie in the place of the local target.
func (l *lab) startBookie(ctx context.Context) error {
	dir := filepath.Join(l.dir, "bookie")
	bookie := command(context.WithoutCancel(ctx), l.streamrig, "bookie", "--data-dir", dir, "--addr", "127.0.0.1:0", "--exit-with-stdin")
	bookie.Stderr = os.Stderr
	stdin, inErr := bookie.StdinPipe()
	stdout, outErr := bookie.StdoutPipe()
	if err := errors.Join(inErr, outErr, bookie.Start()); err != nil {
		return err
	}
	l.stops = append(l.stops, func() error { return errors.Join(stdin.Close(), bookie.Wait(), os.RemoveAll(dir)) })
	target, err := bufio.NewReader(stdout).ReadString('\n')
	if errors.Is(err, io.EOF) {
		return errors.New("our bookie did not start")
	}
	l.targets[0] = strings.TrimSpace(target) + "&name=streamrig"
	return err
}

func (l *lab) stopServers() (err error) {
	for _, stop := range l.stops {
		err = errors.Join(err, stop())
	}
	l.peers, l.targets, l.stops = nil, []string{"local"}, nil
	return err
}

// command is asked to stop when ctx ends, so that it removes its data.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// output gives the end of standard error with a failure.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", strconv.Quote(cmd.String()), err, stderr.Bytes()[max(0, stderr.Len()-2000):])
	}
	return out, nil
}
