// Package rpc makes Braid's gRPC servers and clients, with authentication,
// tracing, and problems carried as status details.
//
// Invariant: nothing listens beyond loopback without a token or client certificates.
package rpc

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/secret"
)

// Security is how a process proves itself to others, and checks them.
type Security struct {
	// Token, if set, must come with every call.
	Token string
	// Server and Client are nil without TLS.
	Server, Client *tls.Config
}

// SecurityFromEnv reads BRAID_TOKEN, and the PEM files that BRAID_TLS_CERT,
// BRAID_TLS_KEY, BRAID_TLS_CA and BRAID_TLS_CLIENT_CA name. BRAID_TLS=true
// makes a client use TLS with the system's authorities.
func SecurityFromEnv() (Security, error) {
	var s Security
	var err error
	if s.Token, err = secret.Env("BRAID_TOKEN"); err != nil {
		return s, err
	}
	if strings.TrimSpace(s.Token) != s.Token || strings.ContainsFunc(s.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s, problem.New("config.token", "BRAID_TOKEN cannot be sent in a header").WithFix("use printable ASCII, with no space at either end")
	}
	wanted, err := strconv.ParseBool(cmp.Or(os.Getenv("BRAID_TLS"), "false"))
	if err != nil {
		return s, problem.New("config.tls", "BRAID_TLS=%s is neither true nor false", os.Getenv("BRAID_TLS")).WithFix("set BRAID_TLS=true, or unset it")
	}
	servers, err := authorities("BRAID_TLS_CA")
	if err != nil {
		return s, err
	}
	clients, err := authorities("BRAID_TLS_CLIENT_CA")
	if err != nil {
		return s, err
	}
	var own []tls.Certificate
	if cert, key := os.Getenv("BRAID_TLS_CERT"), os.Getenv("BRAID_TLS_KEY"); cert != "" || key != "" || clients != nil {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return s, problem.New("config.tls", "cannot load BRAID_TLS_CERT and BRAID_TLS_KEY: %v", err).
				WithFix("name a PEM certificate and its private key")
		}
		own = []tls.Certificate{pair}
		s.Server = &tls.Config{Certificates: own, ClientCAs: clients}
		if clients != nil {
			s.Server.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	if own != nil || servers != nil || wanted {
		s.Client = &tls.Config{Certificates: own, RootCAs: servers}
	}
	return s, nil
}

func authorities(variable string) (*x509.CertPool, error) {
	file := os.Getenv(variable)
	if file == "" {
		return nil, nil
	}
	pool := x509.NewCertPool()
	pem, err := os.ReadFile(file)
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = errors.New("the file holds no certificate")
	}
	if err != nil {
		return nil, problem.New("config.tls", "cannot load %s: %v", variable, err).WithFix("name a PEM file of certificate authorities")
	}
	return pool, nil
}

// Listen opens the address that the named variable gave.
func (s Security) Listen(variable, address string) (net.Listener, error) {
	if s.Client != nil && s.Server == nil {
		return nil, problem.New("config.tls", "BRAID_TLS or BRAID_TLS_CA is set, but this service has no certificate and would serve without TLS").
			WithFix("set BRAID_TLS_CERT and BRAID_TLS_KEY")
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, problem.New("config.listen", "%s=%s: %v", variable, address, err).WithFix("write it as host:port")
	}
	if !resolved.IP.IsLoopback() && s.Token == "" && (s.Server == nil || s.Server.ClientCAs == nil) {
		return nil, problem.New("config.exposed", "%s=%s would take calls from other hosts without authentication", variable, address).
			WithFix("set BRAID_TOKEN, or require client certificates with BRAID_TLS_CLIENT_CA, or listen on 127.0.0.1")
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, problem.New("config.listen", "%v", err).WithFix("free the port, or set %s to another address", variable)
	}
	return listener, nil
}

func (s Security) accepts(token string) bool {
	// Hashes take the same time to compare whatever the token's length.
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.Token))
	return s.Token == "" || subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// bearerToken returns the token of an authorization header, whose scheme may be in any letter case.
func bearerToken(header string) string {
	if len(header) < len(bearer) || !strings.EqualFold(header[:len(bearer)], bearer) {
		return ""
	}
	return header[len(bearer):]
}
