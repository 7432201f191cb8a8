package tlsfiles

import (
	"os"
	"testing"
)

func FuzzCertificates(f *testing.F) {
	authority, err := NewAuthority(f.TempDir())
	if err != nil {
		f.Fatal(err)
	}
	text, _ := os.ReadFile(authority.File)
	f.Add(text)
	f.Add(text[:len(text)/2])
	f.Fuzz(func(t *testing.T, text []byte) {
		if certificates, err := parseCertificates("f", text); (err == nil) != (len(certificates) > 0) {
			t.Fatal(len(certificates), err)
		}
	})
}
