// Package starrockssim stands in for a StarRocks cluster: a frontend that
// speaks SQL and HTTP, and a backend that it redirects loads to. It follows
// StarRocks' documentation and source, with its unkind defaults, and keeps its tables in memory.
//
// Invariant: what it does not model, it refuses.
package starrockssim

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
)

// The one user, and the database that is there from the start.
const (
	User     = "root"
	Database = "demo"
)

// Reply is an answer to an HTTP request. Nil closes the connection instead.
type Reply map[string]any

// Server is a running simulator.
type Server struct {
	password         string
	sql, front, back net.Listener
	servers          []*http.Server

	mu        sync.Mutex
	databases map[string]*database
	lastID    int64
	conns     map[net.Conn]bool
	faults    Faults
}

// Faults make a server misbehave.
type Faults struct {
	// Meddle stands before each operation: begin, load, prepare, commit, rollback, _stream_load or get_load_state.
	Meddle func(op string, proceed func() Reply) Reply
	// Refuse is a value that no partition covers, in any column.
	Refuse string
	// Backend is the address in redirects, if not the backend's own.
	Backend string
	// NoBackend has the frontend refuse loads.
	NoBackend bool
	// PublishAfter is how long a committed load stays out of sight.
	PublishAfter time.Duration
	// KeepsNoLabels forgets each load as it ends, as a database does where thousands follow it.
	KeepsNoLabels bool
}

// Start listens for SQL and HTTP at two addresses. The backend takes a free port beside the second.
func Start(sqlAddr, httpAddr, password string) (_ *Server, err error) {
	s := &Server{password: password, databases: map[string]*database{Database: newDatabase()}, conns: map[net.Conn]bool{}, lastID: 10_000}
	host, _, _ := net.SplitHostPort(httpAddr)
	addrs := []string{sqlAddr, net.JoinHostPort(host, "0"), httpAddr}
	for i, listener := range []*net.Listener{&s.sql, &s.back, &s.front} {
		if *listener, err = net.Listen("tcp", addrs[i]); err != nil {
			s.Close()
			return nil, err
		}
	}
	for listener, handler := range map[net.Listener]http.Handler{s.front: s.routes(true), s.back: s.routes(false)} {
		h := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, redirectedKey{}, new(atomic.Bool))
		}}
		s.servers = append(s.servers, h)
		go func() { _ = h.Serve(listener) }() // it ends with Close
	}
	go s.acceptSQL()
	return s, nil
}

// URL returns what a sink needs to reach the server.
func (s *Server) URL() string {
	_, port, _ := net.SplitHostPort(s.front.Addr().String())
	return (&url.URL{Scheme: "starrocks", User: url.UserPassword(User, s.password), Host: s.sql.Addr().String(), Path: Database, RawQuery: "http-port=" + port}).String()
}

// Backend returns the backend's address.
func (s *Server) Backend() string { return s.back.Addr().String() }

// Close ends all connections.
func (s *Server) Close() {
	for _, h := range s.servers {
		_ = h.Close()
	}
	for _, l := range []net.Listener{s.sql, s.front, s.back} {
		if l != nil {
			_ = l.Close()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		_ = c.Close()
	}
}

// Set changes the faults.
func (s *Server) Set(change func(*Faults)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.faults)
}

// Expire aborts the transactions that are still open, as a day would, and counts them.
func (s *Server) Expire() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, db := range s.databases {
		for _, t := range db.transactions {
			if t.state == statePrepare || t.state == statePrepared {
				s.end(db, t, stateAborted)
				n++
			}
		}
	}
	return n
}

func (s *Server) acceptSQL() {
	protocol := server.NewServer("8.0.33", mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, nil)
	users := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
	_ = users.AddUser(User, s.password) // only an unknown method fails
	for {
		c, err := s.sql.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		s.mu.Lock()
		s.conns[c] = true
		s.mu.Unlock()
		go func() {
			conn, err := protocol.NewCustomizedConn(c, users, &session{Server: s})
			for err == nil {
				err = conn.HandleCommand()
			}
			_ = c.Close()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.conns, c)
		}()
	}
}
