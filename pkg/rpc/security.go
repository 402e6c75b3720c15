// Package rpc makes Braid's gRPC servers and clients, with authentication,
// tracing, and problems carried as status details.
//
// Invariant: nothing listens beyond loopback without a token or client certificates.
package rpc

import (
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"os"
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
	if own != nil || servers != nil || os.Getenv("BRAID_TLS") == "true" {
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
	return s.Token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(s.Token)) == 1
}

// Guard makes an HTTP API require the token, as a bearer token or as the password of basic authentication.
func (s Security) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, basic := r.BasicAuth()
		if !basic {
			token = strings.TrimPrefix(r.Header.Get("Authorization"), bearer)
		}
		if !s.accepts(token) {
			w.Header().Set("WWW-Authenticate", `Basic realm="braid"`)
			http.Error(w, `{"error_code":401,"message":"send BRAID_TOKEN as a bearer token or as the password"}`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
