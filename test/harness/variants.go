package harness

import (
	"net/url"

	"braid/test/stack"
)

// KafkaBehindProxy starts a private broker, beside the servers that Private
// started, which every client reaches through the proxy.
func (s *Servers) KafkaBehindProxy() (*Process, *Proxy) {
	s.t.Helper()
	s.KafkaBrokers = s.private.Addresses().KafkaBrokers
	proxy := NewProxy(s.t, s.KafkaBrokers)
	broker := &Process{t: s.t, process: s.private.KafkaBehind(proxy.Addr)}
	broker.Start()
	return broker, proxy
}

// Standby starts a standby of a database's private server, with further
// NAME=value settings. It returns that server, and the database on it.
func (s *Servers) Standby(db *PostgresDB, settings ...string) (*Process, *PostgresDB) {
	s.t.Helper()
	own, err := stack.Open(s.t.TempDir())
	must(s.t, err)
	own.Ports, err = stack.FreePorts()
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, own.Destroy()) })
	must(s.t, own.CopyPostgres(background, s.private, settings...))
	server := &Process{t: s.t, process: own.Process(stack.Postgres)}
	server.Start()
	host := stack.Loopback(own.Ports[stack.Postgres])
	copied := &PostgresDB{Name: db.Name, URL: s.withHost(db.URL, host), AdminURL: s.withHost(db.AdminURL, host), t: s.t}
	copied.Pool, copied.Admin = s.postgresPool(copied.URL), s.postgresPool(copied.AdminURL)
	return server, copied
}

// Proxied returns a proxy for the server that a URL names, and the URL that leads through it.
func (s *Servers) Proxied(address string) (*Proxy, string) {
	s.t.Helper()
	proxy := NewProxy(s.t, Host(s.t, address))
	return proxy, s.withHost(address, proxy.Addr)
}

func (s *Servers) withHost(address, host string) string {
	parsed, err := url.Parse(address)
	must(s.t, err)
	parsed.Host = host
	return parsed.String()
}
