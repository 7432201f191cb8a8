package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dataPrefix = "streamrig-data-"
	lockName   = "benchmark.lock"
	// sweepAge leaves time between making a lock file and locking it.
	sweepAge = time.Minute
)

// dataDir is one run's directory. It is locked while in use, so that what a
// killed benchmark left behind can be told apart and removed by the next.
type dataDir struct {
	path string
	lock *os.File
}

func newDataDir(parent string) (*dataDir, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	sweep(parent)
	path, err := os.MkdirTemp(parent, dataPrefix)
	if err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	d := &dataDir{path: path}
	if d.lock, err = os.Create(filepath.Join(path, lockName)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	_ = tryLock(d.lock) // where locks do not work, sweep cannot take them either
	return d, nil
}

// CheckDataDir reports why no run could keep its data under parent.
func CheckDataDir(parent string) error {
	d, err := newDataDir(parent)
	if err != nil {
		return err
	}
	return d.remove()
}

func (d *dataDir) serverPath() string { return filepath.Join(d.path, "server") }

func (d *dataDir) remove() error {
	// The lock file goes last, so that a removal cut short is finished by a sweep.
	return errors.Join(os.RemoveAll(d.serverPath()), d.lock.Close(), os.RemoveAll(d.path))
}

func tryLock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// sweep removes abandoned data directories, as far as it can.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.IsDir() {
			removeAbandoned(filepath.Join(parent, entry.Name()), sweepAge)
		}
	}
}

// removeAbandoned removes path if it is a data directory of ours, at least that old, that no one holds.
func removeAbandoned(path string, age time.Duration) {
	if !strings.HasPrefix(filepath.Base(path), dataPrefix) {
		return
	}
	d, name := dataDir{path: path}, filepath.Join(path, lockName)
	info, err := os.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || time.Since(info.ModTime()) < age || !ownedByUs(path) {
		return
	}
	if d.lock, err = os.Open(name); err != nil {
		return
	}
	if tryLock(d.lock) == nil {
		_ = d.remove()
	} else {
		_ = d.lock.Close()
	}
}

func ownedByUs(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && int(stat.Uid) == os.Getuid()
}
