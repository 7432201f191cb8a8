package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestOffloadCommands(t *testing.T) {
	t.Parallel()
	r, data, store := newShellRig(t), t.TempDir(), t.TempDir()
	s := site{t, r.ctx}
	server := s.start("standalone", "--data-dir", data, "--pulsar-addr", anyPort, "--kafka-addr", anyPort, "--segment-size", "64KiB", "--offload-store", store)
	addr, adminURL, _ := strings.Cut(strings.TrimPrefix(server.target, "pulsar://"), "?admin=")
	adminURL, _, _ = strings.Cut(adminURL, "&")
	admin := func(want, line string) {
		t.Helper()
		status, out, notes := runCommand(r.ctx, slices.Concat([]string{"admin", "--admin-url", adminURL}, strings.Fields(line))...)
		if status != statusDone || !strings.Contains(out, want) {
			t.Fatalf("%s: status %d, want %q\n%s%s", line, status, want, out, notes)
		}
	}
	client := s.connect(addr)
	s.subscribe(client, "behind").Close()
	client.Close()
	produce := "produce t --url pulsar://" + addr + " -n 7 -m " + strings.Repeat("x", 40_000)
	admin("", produce)
	admin("NOT_RUN", "topics offload-status t")
	admin("Nothing to offload", "topics offload t -s 1G")
	admin("has started", "topics offload t -s 130K")
	admin(`"offloadedLedgers": 2`, "topics offload-status t -w")
	admin(`"offloaded": true`, "topics stats-internal t")
	admin("", "namespaces set-offload-deletion-lag public/default -l 2m")
	admin("120000", "namespaces get-offload-deletion-lag public/default")
	admin("", "namespaces set-offload-deletion-lag public/default -l 0")
	admin("has started", "topics offload t")
	admin(`"ledgersOnBookies": 0`, "topics offload-status t -w")
	s.end(server, syscall.SIGTERM)

	r.expect(statusDone, "Not checked: the objects of 4 ledgers", "verify", data)
	r.where = []string{"--data-dir", data}
	offloaded := slices.DeleteFunc(r.rows("listledgers"), func(row shellRow) bool { return row.Holds != "entries" })
	if len(offloaded) != 4 || offloaded[0].State != "offloaded" || offloaded[0].LastConfirmed != 1 || len(offloaded[0].Bookies) > 0 {
		t.Fatalf("the ledgers are %+v", offloaded)
	}
	objects, _ := filepath.Glob(filepath.Join(store, "*", "*"))
	name := filepath.Base(objects[0])
	id, _, _ := strings.Cut(name, "-")
	r.expect(statusDone, name, "ledgermetadata", id)
	r.expect(statusDone, name, "checkoffloaded", "--offload-store", store)
	r.must(os.Truncate(objects[0], 100))
	r.must(os.Remove(objects[1]))
	for _, text := range []string{"cut short", "is missing", "2 objects failed"} {
		r.expect(statusFailed, text, "checkoffloaded", "--offload-store", store, "--json")
	}
}

func TestOffloadRefusesBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"--offload-threshold 1GiB":                       "no offload store",
		"--offload-store s3://bucket":                    "needs an endpoint and a region",
		"--offload-store gs://bucket":                    "neither a directory nor s3://",
		"--offload-store DIR --offload-s3-region r":      "is a directory",
		"--offload-store DIR --offload-age -1s":          "cannot be negative",
		"--offload-store DIR --layout segment":           "needs the ledger layout",
		"--offload-store DIR --offload-threshold plenty": "plenty",
	} {
		args := append([]string{"standalone", "--data-dir", t.TempDir(), "--kafka-addr", anyPort}, strings.Fields(strings.Replace(flags, "DIR", t.TempDir(), 1))...)
		if status, _, notes := runCommand(t.Context(), args...); status != statusBadInput || !strings.Contains(notes, want) {
			t.Errorf("%s: status %d and %q, want %q", flags, status, notes, want)
		}
	}
}

func TestBenchDrainsAnOffloadedBacklog(t *testing.T) {
	for _, from := range []string{"directory", "s3"} {
		t.Run(from, func(t *testing.T) {
			if from == "s3" && os.Getenv("STREAMRIG_S3_ENDPOINT") == "" {
				t.Skip("this needs a real S3 server: run it under scripts/with-s3")
			}
			args, out := benchArgs(t, "catch-up", "--duration", "200ms", "--set", "layout=ledger", "--set", "readFrom="+from,
				"--set", "consumerBacklogSizeGB=0.03", "--set", "cacheSize=0")
			status, stdout, stderr := runCommand(t.Context(), args...)
			run := savedRun(t, out)
			if c := run.Check; status != statusDone || c.Received != c.Acked || len(run.Phases) != 3 || !strings.Contains(stdout, "from the offload store") {
				t.Fatalf("status %d, check %+v\n%s\n%s", status, c, stdout, stderr)
			}
			moved, share := run.Phases[0].Offload, *run.Phases[1].OffloadShare
			if moved.Bytes < 30<<20 || moved.BookieLedgersAfter > 2 || share < 0.5 {
				t.Errorf("%+v was offloaded, and %v of it read back", moved, share)
			}
		})
	}
}
