// Package mysqldb is what MySQL's source and sink share: the mysql:// URL, its
// TLS settings, the server's release and refusals, quoting, and rows as text.
//
// Invariant: unless the URL says otherwise, nothing leaves this machine before
// the server's certificate has been verified, and no error quotes the URL.
package mysqldb

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"braid/pkg/problem"
)

const connectTimeout = 10 * time.Second

// Options are those of a URL. They have the names and values of the mysql client's.
var Options = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"}

var modes = []string{"VERIFY_IDENTITY", "VERIFY_CA", "REQUIRED", "DISABLED"}

func badURL(format string, args ...any) *problem.Error {
	return problem.New("mysql.url", "the MySQL URL "+format, args...)
}

// Parse reads mysql://USER:PASSWORD@HOST:PORT/DATABASE, with the options ssl-mode,
// ssl-ca, ssl-cert and ssl-key. Sessions use utf8mb4 and UTC. The caller may add to Params.
func Parse(address string) (*mysql.Config, error) {
	u, err := url.Parse(address)
	var query url.Values
	if err == nil {
		query, err = url.ParseQuery(u.RawQuery)
	}
	if err != nil || u.Scheme != "mysql" || u.Hostname() == "" || u.User.Username() == "" || len(u.Path) < 2 || u.Fragment != "" {
		return nil, badURL("is malformed, or lacks a user, a host or a database").
			WithFix("write mysql://USER:PASSWORD@HOST:3306/DATABASE, with special characters in the password percent-encoded")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(Options, name) {
			return nil, badURL("has the unknown option %.40q", name).WithFix("%s", problem.Suggest(name, Options))
		}
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), u.Path[1:]
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.Timeout, config.Logger, config.ConnectionAttributes = connectTimeout, &mysql.NopLogger{}, "program_name:braid"
	config.Params = map[string]string{"time_zone": "'+00:00'"}
	if config.TLS, err = tlsConfig(u.Hostname(), query); err != nil {
		return nil, err
	}
	return config, config.Apply(mysql.Charset("utf8mb4", ""))
}

// tlsConfig returns nil for a connection in clear.
func tlsConfig(host string, query url.Values) (*tls.Config, error) {
	mode, ca, cert, key := strings.ToUpper(query.Get("ssl-mode")), query.Get("ssl-ca"), query.Get("ssl-cert"), query.Get("ssl-key")
	if len(query) == 0 && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		mode = "DISABLED"
	}
	switch mode = cmp.Or(mode, "VERIFY_IDENTITY"); {
	case !slices.Contains(modes, mode):
		return nil, badURL("has the unknown ssl-mode %.40q", mode).WithFix("use one of %s", strings.Join(modes, ", "))
	case mode == "DISABLED" && ca+cert+key != "", mode == "REQUIRED" && ca != "":
		return nil, badURL("names a file that ssl-mode=%s would not use", mode).WithFix("leave out ssl-mode, or the file")
	case mode == "VERIFY_CA" && ca == "":
		return nil, badURL("has ssl-mode=VERIFY_CA and no ssl-ca, so any public certificate would pass").WithFix("add ssl-ca=FILE")
	case mode == "DISABLED":
		return nil, nil
	}
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: mode != "VERIFY_IDENTITY"}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(ca); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, badURL("has an ssl-ca that cannot be read, or holds no certificate").WithFix("name a PEM file that the connecting service can read")
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
		if err != nil {
			return nil, badURL("has an ssl-cert and ssl-key that cannot be read, or are no pair").WithFix("name PEM files that the connecting service can read")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if mode == "VERIFY_CA" {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// verifyChain checks a certificate whatever host it names: those that MySQL makes for itself name none.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("x509: the server sent no certificate")
	}
	verify := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		verify.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(verify)
	return err
}
