package tlsfiles

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

const throwAwayLife = 365 * 24 * time.Hour

// Authority issues throw-away certificates, for local benchmarks and tests. Its own key is never written.
type Authority struct {
	// File holds its certificate.
	File        string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Subject describes a certificate to issue.
type Subject struct {
	// Name is the common name, and names the files. Unit is the OU, if any.
	Name, Unit string
	// Hosts are names and IP addresses. With none the certificate is only a client's.
	Hosts []string
	// NotAfter defaults to a year from now.
	NotAfter time.Time
}

// NewAuthority writes ca.pem into an existing directory, where its certificates will go too.
func NewAuthority(dir string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "streamrig throw-away CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(throwAwayLife),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	a := &Authority{File: filepath.Join(dir, "ca.pem"), key: key}
	if a.certificate, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	return a, writePEM(a.File, "CERTIFICATE", der)
}

// Issue writes NAME.cert.pem and NAME.key.pem beside File.
func (a *Authority) Issue(subject Subject) (certFile, keyFile string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	der, err := x509.CreateCertificate(rand.Reader, a.template(subject), a.certificate, key.Public(), a.key)
	if err != nil {
		return "", "", err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", "", err
	}
	base := filepath.Join(filepath.Dir(a.File), subject.Name)
	certFile, keyFile = base+".cert.pem", base+".key.pem"
	return certFile, keyFile, errors.Join(writePEM(certFile, "CERTIFICATE", der), writePEM(keyFile, "PRIVATE KEY", keyDER))
}

func (a *Authority) template(subject Subject) *x509.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: subject.Name}, NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if !subject.NotAfter.IsZero() {
		template.NotAfter = subject.NotAfter
	}
	if subject.Unit != "" {
		template.Subject.OrganizationalUnit = []string{subject.Unit}
	}
	if len(subject.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range subject.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
