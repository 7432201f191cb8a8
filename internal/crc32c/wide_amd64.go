package crc32c

import (
	"hash/crc32"

	"github.com/klauspost/cpuid/v2"
)

// folder sums four vectors at a time. Its input is whole vectors, and at least four.
type folder struct {
	vectorBytes int
	// Multiplying the halves of a 128-bit lane by a pair of these moves it
	// forward in the input, by four vectors or by one, and keeps the remainder.
	factors [4]uint64
}

// wide is the widest that the processor has, or the zero folder.
var wide = func() folder {
	switch {
	case !cpuid.CPU.Supports(cpuid.VPCLMULQDQ, cpuid.AVX2, cpuid.SSE42):
		return folder{}
	case cpuid.CPU.Supports(cpuid.AVX512F):
		return newFolder(64)
	}
	return newFolder(32)
}()

func newFolder(vectorBytes int) folder {
	bits := 8 * vectorBytes
	return folder{vectorBytes, [4]uint64{power(4*bits + 32), power(4*bits - 32), power(bits + 32), power(bits - 32)}}
}

// power is xⁿ modulo the polynomial. It is bit-reversed as the checksum is, and
// shifted by the one place that a product of reversed values loses.
func power(n int) uint64 {
	value := uint32(1) << 31
	for range n {
		value = value>>1 ^ value&1*crc32.Castagnoli
	}
	return uint64(value) << 1
}

const minWideBytes = 256

// updateWide sums a prefix of p, and returns the rest.
func updateWide(sum uint32, p []byte) (uint32, []byte) {
	if len(p) < minWideBytes || wide.vectorBytes == 0 {
		return sum, p
	}
	return wide.update(sum, p)
}

func (f *folder) update(sum uint32, p []byte) (uint32, []byte) {
	whole := len(p) &^ (f.vectorBytes - 1)
	if f.vectorBytes == 64 {
		return ^fold512(^sum, p[:whole], &f.factors), p[whole:]
	}
	return ^fold256(^sum, p[:whole], &f.factors), p[whole:]
}

//go:noescape
func fold512(state uint32, p []byte, factors *[4]uint64) uint32

//go:noescape
func fold256(state uint32, p []byte, factors *[4]uint64) uint32
