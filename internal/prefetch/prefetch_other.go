//go:build !amd64

package prefetch

func load([]byte) {}
