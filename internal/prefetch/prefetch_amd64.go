package prefetch

//go:noescape
func load(p []byte)
