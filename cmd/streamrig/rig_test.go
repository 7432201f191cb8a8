package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/streamrig/streamrig/workloads"
)

// rigFile writes a rig in which DISK is a directory with a file of the user's.
// When the test ends, that must be all that it holds. Its ssh is a script that runs sh here.
func rigFile(t *testing.T, text string) string {
	dir, disk := t.TempDir(), t.TempDir()
	path := filepath.Join(dir, "lab.yaml")
	for name, text := range map[string]string{
		path: strings.ReplaceAll(text, "DISK", disk), filepath.Join(disk, "mine"): "",
		filepath.Join(dir, "ssh"): "#!/bin/sh\nSSH_CONNECTION='127.0.0.1 1 127.0.0.1 22' exec sh\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Cleanup(func() {
		if left, _ := fs.Glob(os.DirFS(disk), "*"); !slices.Equal(left, []string{"mine"}) {
			t.Errorf("the disk holds %q", left)
		}
	})
	return path
}

func TestARigRunsOnTwoHostsWithWorkers(t *testing.T) {
	args, out := benchArgs(t, "latency", "--duration", "1s", "--json", "--profile", "--set", "layout=ledger", "--rig", rigFile(t, `
hosts:
  here: {address: 127.0.0.1}
  there: {ssh: there.example.com, dir: DISK}
nodes:
  - {role: broker, host: here}
  - {role: bookie, host: there, journalDirs: {path: DISK, bandwidth: 1GiB}, ledgerDirs: "DISK/it's new/$x"}
  - {role: worker, host: here}
  - {role: worker, host: there}
`))
	status, stdout, stderr := runCommand(t.Context(), args...)
	run := readResult(t, stdout, stderr, 1).Runs[0]
	if c := run.Check; status != statusDone || c.Acked == 0 || c.Received != c.Acked || len(run.Workers) != 2 || *run.ClockErrorMicros <= 0 {
		t.Fatalf("status %d, check %+v\n%s", status, c, stderr)
	}
	if len(run.Simulated) != 1 || run.Simulated[0].Name != "bookie-1-journal-1" || run.TargetName != "lab" || len(run.Rig.Hosts) != 2 ||
		!strings.HasSuffix(run.Rig.Nodes[2].LedgerDirs[0], "/it's new/$x") || !strings.Contains(stderr, "did not exist") {
		t.Errorf("simulated %+v on %+v\n%s", run.Simulated, run.Rig, stderr)
	}
	for _, name := range []string{"broker-1", "bookie-1", "worker-1", "worker-2"} {
		profiles, _ := filepath.Glob(filepath.Join(out, "*-"+name+"-cpu.pprof"))
		if log, _ := os.ReadFile(filepath.Join(out, run.Log)); len(profiles) != 1 || !strings.Contains(string(log), name+" is ready") {
			t.Errorf("%s has profiles %q, and the log is:\n%s", name, profiles, log)
		}
	}
}

// descendant finds the process under this one that runs a streamrig command.
func descendant(parent int, command string) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for _, word := range strings.Fields(string(text)) {
			pid, _ := strconv.Atoi(word)
			if line, _ := os.ReadFile("/proc/" + word + "/cmdline"); strings.Contains(string(line), "\x00"+command+"\x00") {
				return pid
			}
			if found := descendant(pid, command); found > 0 {
				return found
			}
		}
	}
	return 0
}

func TestARigIsCleanAfterAFailure(t *testing.T) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		t.Skip("this system does not list a process's children")
	}
	for victim, want := range map[string]string{"worker": "worker-1 on local died (signal: killed)", "agent": "the host local was lost"} {
		path := rigFile(t, "hosts: {local: {dir: DISK}}\nnodes: [{role: standalone, ledgerDirs: DISK/new}, {role: worker}]")
		plan, err := workloads.Load([]string{"latency"}, workloads.LoadOptions{Rigs: []string{path}, Set: []string{"producerRate=500", "layout=segment"}, Duration: "1m", Warmup: "0"})
		if err != nil {
			t.Fatal(err)
		}
		doc, err := workloads.Run(t.Context(), plan, workloads.RunOptions{Progress: func(p workloads.Progress) {
			if pid := descendant(os.Getpid(), victim); pid > 0 && p.Phase == "measure" {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}})
		if err != nil || !strings.Contains(doc.Runs[0].Error, want) || doc.Runs[0].Check != nil || descendant(os.Getpid(), "standalone") > 0 {
			t.Errorf("%s: %v; %+v", victim, err, doc.Runs[0])
		}
	}
}

func TestARigThatCannotStartSaysWhy(t *testing.T) {
	cases := map[string]string{"dataDir: DISK/mine": "not a directory"}
	if runtime.GOOS == "linux" && runtime.NumCPU() < 1000 {
		cases["cpus: 0-1023"] = "cannot pin to CPUs 0-1023: it has"
	}
	for keys, want := range cases {
		args, _ := benchArgs(t, "latency", "--set", "layout=ledger", "--rig", rigFile(t, "nodes: [{role: standalone, ledgerDirs: DISK, "+keys+"}]"))
		if status, _, stderr := runCommand(t.Context(), args...); status != statusFailed || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d\n%s", keys, status, stderr)
		}
	}
}

func TestWorkersThatWereStartedByHand(t *testing.T) {
	const token = "a token for the tests"
	worker, addr, err := workloads.StartWorker("127.0.0.1:0", token, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = worker.Close() }()
	args, _ := benchArgs(t, "latency", "--duration", "200ms", "--set", "layout=segment", "--worker", addr)
	for _, c := range []struct {
		token  string
		status int
		want   string
	}{{"", statusBadInput, "--token-file"}, {token + "!", statusFailed, "the token is wrong"}, {token, statusDone, "Clock error"}} {
		t.Setenv(workloads.TokenVariable, c.token)
		if status, stdout, stderr := runCommand(t.Context(), args...); status != c.status || !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("token %q: status %d\n%s%s", c.token, status, stdout, stderr)
		}
	}
	t.Setenv(workloads.TokenVariable, "")
	if status, _, stderr := runCommand(context.Background(), "worker", "--addr", "127.0.0.1:0"); status != statusBadInput || !strings.Contains(stderr, "a token needs") {
		t.Errorf("a worker with no token: status %d\n%s", status, stderr)
	}
}

func TestDryRunsOfRigsStartNothing(t *testing.T) {
	workersOnly := rigFile(t, "nodes: [{role: worker}]")
	t.Setenv("PATH", t.TempDir()) // There is no ssh to call.
	for line, want := range map[string]string{
		"--rig ../../examples/one-host.yaml":                      "standalone on CPUs 0-7",
		"--rig ../../examples/three-hosts.yaml --set copies=3":    "host c: ssh bench@c.example.com",
		"--rig ../../examples/one-host.yaml --target local":       "in place of --target",
		"--rig ../../examples/one-host.yaml --worker 127.0.0.1":   "workers of its own",
		"--rig " + workersOnly:                                    "only workers",
		"--rig " + workersOnly + " --target kafka://127.0.0.1:1":  "  worker-1",
		"--rig " + workersOnly + " --target bookie://127.0.0.1:1": "cannot drive",
	} {
		if _, stdout, stderr := runCommand(t.Context(), append([]string{"bench", "--dry-run"}, strings.Fields(line)...)...); !strings.Contains(stdout+stderr, want) {
			t.Errorf("%s:\n%s%s", line, stdout, stderr)
		}
	}
}
