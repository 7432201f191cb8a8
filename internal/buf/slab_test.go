package buf

import (
	"bytes"
	"testing"
)

func TestASlabsCopiesOutliveItAndAreAllPaidFor(t *testing.T) {
	var s Slab
	var parts []Ref
	var copied, taken int
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i*37%3000) }
	for i := range 500 {
		part, more := s.Copy(content(i))
		parts, copied, taken = append(parts, part), copied+len(part.B), taken+more
		if taken < copied || taken > 3*copied+256 {
			t.Fatalf("after copy %d, %d bytes were taken for %d", i, taken, copied)
		}
	}
	s.Reset()
	for i, part := range parts {
		clear(Get(maxSlabBytes).B)
		if !bytes.Equal(part.B, content(i)) {
			t.Fatalf("copy %d has changed", i)
		}
		part.Release()
	}
	if _, taken := s.Copy(make([]byte, 1024)); taken != 1024 {
		t.Errorf("the first copy after Reset took %d bytes", taken)
	}
}
