package stack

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

// Authority names the PEM files of a throwaway certificate authority.
type Authority struct {
	// CA is the authority's own certificate.
	CA string
	// Identity has a key, and a certificate for it that serves 127.0.0.1 and identifies a client.
	Identity string
}

// NewAuthority writes the files of a new authority, which start with its name, into dir.
func NewAuthority(dir, name string) (Authority, error) {
	a := Authority{CA: filepath.Join(dir, name+"-ca.pem"), Identity: filepath.Join(dir, name+"-identity.pem")}
	root := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	rootKey, rootPEM, err := issue(root, root, nil)
	if err != nil {
		return a, err
	}
	key, certificate, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "braid"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, root, rootKey)
	if err != nil {
		return a, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	identity := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), certificate...)
	return a, errors.Join(err, os.WriteFile(a.CA, rootPEM, 0o644), os.WriteFile(a.Identity, identity, 0o600))
}

// issue makes a key and its certificate, which signs itself if signer is nil.
func issue(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	return key, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
