package main

import (
	"os"
	"strings"
	"testing"
)

func TestTokenCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TOKEN", "")
	for _, c := range []struct {
		line   string
		status int
		// want is in the output. A word that starts with > names a file for it instead.
		want string
	}{
		{"token create-secret-key -o secret", statusDone, ""},
		{"token create-secret-key -o secret", statusBadInput, "exists"},
		{"token create-secret-key -a RS256", statusBadInput, "HS256"},
		{"tokens create-key-pair -a ES256 --output-private-key private --output-public-key public", statusDone, ""},
		{"token create-key-pair -a ES256 --output-private-key unused --output-public-key public", statusBadInput, "exists"},
		{"token create -sk secret -s app -e 1h", statusDone, ">a"},
		{"token create -pk file:private --subject ops", statusDone, ">b"},
		{"token show -f a", statusDone, `"HS256"`},
		{"token validate -sk secret -f a", statusDone, `"sub":"app","exp":`},
		{"token validate -pk public file:b", statusDone, `{"sub":"ops"}`},
		{"token validate -pk public -f a", statusFailed, "not signed with the expected key"},
		{"token show -f secret", statusBadInput, "does not hold one token"},
		{"token show", statusBadInput, "give one token"},
		{"token create -sk secret", statusBadInput, "--subject"},
		{"token create -s app", statusBadInput, "give either"},
		{"token create -s app -pk public", statusBadInput, "not an unencrypted private key"},
		{"token create -s app -sk secret -e 999y", statusBadInput, "--expiry-time"},
		{"token create -s app -sk secret -a HS512", statusBadInput, "signs with HS256"},
		{"standalone --data-dir d --superuser root", statusBadInput, "roles mean nothing"},
		{"standalone --data-dir d --token-secret-key public", statusBadInput, "not a secret key"},
		{"standalone --data-dir d --tls-auth", statusBadInput, "CA file"},
		{"bookie --data-dir d --token-public-key missing", statusBadInput, "no such file"},
		{"admin namespaces grant-permission a/b --role app", statusBadInput, "actions"},
	} {
		status, stdout, stderr := runCommand(t.Context(), strings.Fields(c.line)...)
		if file, saved := strings.CutPrefix(c.want, ">"); saved {
			if err := os.WriteFile(file, []byte(stdout), 0o600); err != nil {
				t.Fatal(err)
			}
			c.want = "."
		}
		if status != c.status || !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("%s: got status %d and %q, want %d and %q", c.line, status, stdout+stderr, c.status, c.want)
		}
	}
	if info, err := os.Stat("secret"); err != nil || info.Mode().Perm() != 0o600 || info.Size() != 32 {
		t.Errorf("the secret key is %v, %v", info, err)
	}
	if _, err := os.Stat("unused"); err == nil {
		t.Error("half a key pair was left")
	}
}
