package token

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// MaxBytes is the length of the longest token that is accepted.
const MaxBytes = 16 << 10

// Why a token is refused.
var (
	ErrMalformed = errors.New("the token is not a JSON Web Token")
	ErrSignature = errors.New("the token is not signed with the expected key")
	ErrExpired   = errors.New("the token has expired")
	errEarly     = errors.New("the token is not valid yet")
	errNoRole    = errors.New("the token has no subject")
)

// Claims is what a token says.
type Claims struct {
	Role string
	// Expiry is zero for a token that lasts for ever.
	Expiry time.Time
}

// Sign makes a token with the key's default algorithm. Its expiry is rounded down to a second.
func (k *Key) Sign(claims Claims) (string, error) { return k.SignWith(k.algorithms[0], claims) }

// SignWith is Sign with a choice of algorithm.
func (k *Key) SignWith(algorithm string, claims Claims) (string, error) {
	switch {
	case k.signing == nil:
		return "", errors.New("a public key cannot sign")
	case claims.Role == "":
		return "", errNoRole
	case !slices.Contains(k.algorithms, algorithm):
		return "", fmt.Errorf("this key signs with %s, not %q", strings.Join(k.algorithms, ", "), algorithm)
	}
	registered := jwt.RegisteredClaims{Subject: claims.Role}
	if !claims.Expiry.IsZero() {
		registered.ExpiresAt = jwt.NewNumericDate(claims.Expiry)
	}
	return jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), registered).SignedString(k.signing)
}

// Verify checks a token's signature, and that it is valid now.
func (k *Key) Verify(text string) (Claims, error) {
	if len(text) > MaxBytes {
		return Claims{}, fmt.Errorf("%w: it is over %d bytes", ErrMalformed, MaxBytes)
	}
	var registered jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(text, &registered, func(*jwt.Token) (any, error) { return k.verifying, nil }, jwt.WithValidMethods(k.algorithms))
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return Claims{}, ErrMalformed
	case errors.Is(err, jwt.ErrTokenExpired):
		return Claims{}, fmt.Errorf("%w, at %s", ErrExpired, registered.ExpiresAt.UTC().Format(time.RFC3339))
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return Claims{}, errEarly
	case err != nil:
		return Claims{}, ErrSignature
	case registered.Subject == "":
		return Claims{}, errNoRole
	}
	return claimsOf(registered), nil
}

// Peek returns what a token says without checking it, as its holder may.
func Peek(text string) (Claims, error) {
	var registered jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(text, &registered); err != nil {
		return Claims{}, ErrMalformed
	}
	return claimsOf(registered), nil
}

// Decode returns a token's header and claims as the JSON that they are, unchecked.
func Decode(text string) (header, claims []byte, err error) {
	parts := strings.Split(text, ".")
	if _, err := Peek(text); err != nil || len(parts) != 3 {
		return nil, nil, ErrMalformed
	}
	header, headerErr := jwt.NewParser().DecodeSegment(parts[0])
	claims, claimsErr := jwt.NewParser().DecodeSegment(parts[1])
	return header, claims, errors.Join(headerErr, claimsErr)
}

func claimsOf(registered jwt.RegisteredClaims) Claims {
	claims := Claims{Role: registered.Subject}
	if registered.ExpiresAt != nil {
		claims.Expiry = registered.ExpiresAt.Time
	}
	return claims
}
