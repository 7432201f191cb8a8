package crc32c

import "testing"

func TestEveryWidthThatTheProcessorHas(t *testing.T) {
	widest := wide
	defer func() { wide = widest }()
	for vectorBytes := 32; vectorBytes <= widest.vectorBytes; vectorBytes *= 2 {
		wide = newFolder(vectorBytes)
		TestAgreesWithTheStandardLibrary(t)
	}
}
