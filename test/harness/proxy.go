package harness

import (
	"bytes"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"
)

// Proxy passes TCP connections on loopback to one of the test's servers, and breaks them on request.
type Proxy struct {
	// Addr is where it listens.
	Addr string

	mu      sync.Mutex
	resumed *sync.Cond
	target  string
	links   map[*link]bool
	stalls  []string
}

// link is one connection.
type link struct {
	client, server net.Conn
	// greeting is the first that the client sent.
	greeting []byte
}

// Host returns the host and port of a URL.
func Host(t testing.TB, address string) string {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	return parsed.Host
}

// NewProxy listens until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{Addr: listener.Addr().String(), target: target, links: map[*link]bool{}}
	p.resumed = sync.NewCond(&p.mu)
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		p.mu.Unlock()
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links[l] = true
	p.mu.Unlock()
	go p.pass(l, client, server)
	p.pass(l, server, client)
}

func (p *Proxy) pass(l *link, from, to net.Conn) {
	stalled := func(text string) bool { return bytes.Contains(l.greeting, []byte(text)) }
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.mu.Lock()
		if l.greeting == nil && from == l.client {
			l.greeting = bytes.Clone(buffer[:n])
		}
		for p.links[l] && slices.ContainsFunc(p.stalls, stalled) {
			p.resumed.Wait()
		}
		p.mu.Unlock()
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.drop(l)
			return
		}
	}
}

func (p *Proxy) drop(l *link) {
	l.client.Close()
	l.server.Close()
	delete(p.links, l)
}

// Cut closes every open connection, and loses what was on its way.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		p.drop(l)
	}
	p.resumed.Broadcast()
}

// Point cuts the open connections, and sends new ones to another of the test's servers.
func (p *Proxy) Point(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.Cut()
}

// Stall holds back the traffic of each connection, open or new, whose first
// bytes contain some text, such as a Kafka client's id. Empty text matches all.
// What was held arrives late, after resume, even if its sender has given up.
func (p *Proxy) Stall(text string) (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalls = append(p.stalls, text)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.Index(p.stalls, text)
		p.stalls = slices.Delete(p.stalls, i, i+1)
		p.resumed.Broadcast()
	}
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
