// Package prefetch tells the processor of memory that is about to be used.
// Pooled buffers have usually left the cache, and work that takes turns among
// many of them is too scattered for the processor to foresee.
package prefetch

// maxBytes is about what a core can have on its way. Past it, the processor has seen the pattern.
const maxBytes = 1280

// Start begins to load the start of p into the cache, and does not wait for it.
func Start(p []byte) { load(p[:min(len(p), maxBytes)]) }
