// Package mssqlsim is an in-memory stand-in for SQL Server with change data
// capture. It speaks TDS to unmodified drivers and evaluates the T-SQL it is sent.
//
// Invariant: a statement either has the meaning it has on SQL Server or fails.
// Nothing is recognised by its text, and there is no control channel besides
// T-SQL, so a test written against it also runs against a real server.
//
// Known differences: DDL is not rolled back; SNAPSHOT isolation lasts one
// statement; only Latin1_General collations exist, and accented letters sort by
// code point; xml, sql_variant and hierarchyid are kept as the text they were
// given, and spatial values as bytes; catalog views hide no rows from anyone,
// but for security policies; a mask applies in subqueries too, and is not copied
// to a change table; CHECKSUM gives other numbers.
package mssqlsim

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"
)

const serverName = "mssql-sim"

// Config sets up a Server.
type Config struct {
	// Listen is the TCP address. The default is a free port on loopback.
	Listen string
	// Password is the password of the login sa.
	Password string
	// ScanInterval is the pause between a capture job's scans of the log, until
	// sp_cdc_change_job sets another. The default is 200 ms; SQL Server's is 5 s.
	ScanInterval time.Duration
	// Certificate is presented in place of a self-signed one.
	Certificate *tls.Certificate
}

// Server is a running simulator.
type Server struct {
	config   Config
	listener net.Listener
	cert     tls.Certificate
	stop     context.CancelFunc
	running  sync.WaitGroup
	parsed   parseCache

	// mu is held for each statement, and guards everything that T-SQL can reach.
	mu        sync.Mutex
	databases map[string]*database
	logins    map[string]*login
	lastID    int64

	maxReplicated int64
}

// Start listens and serves until Close. The server holds only the database master.
func Start(config Config) (*Server, error) {
	if config.Password == "" {
		return nil, errors.New("the login sa needs a password")
	}
	if config.ScanInterval < 0 {
		return nil, errors.New("the scan interval cannot be negative")
	}
	config.ScanInterval = cmp.Or(config.ScanInterval, 200*time.Millisecond)
	cert, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	if config.Certificate != nil {
		cert = *config.Certificate
	}
	ctx, stop := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		stop()
		return nil, err
	}
	s := &Server{
		config: config, listener: listener, cert: cert, stop: stop, maxReplicated: maxReplicatedSize,
		databases: map[string]*database{},
		logins:    map[string]*login{"sa": {name: "sa", password: config.Password, sysadmin: true}},
	}
	s.addDatabase("master")
	s.running.Go(func() { s.accept(ctx) })
	s.running.Go(func() { s.runAgent(ctx) })
	return s, nil
}

// Addr is the address on which the server listens.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// URL is the go-mssqldb connection URL for sa in a database.
func (s *Server) URL(database string) string {
	u := url.URL{
		Scheme: "sqlserver", User: url.UserPassword("sa", s.config.Password), Host: s.Addr(),
		RawQuery: url.Values{"database": {database}}.Encode(),
	}
	return u.String()
}

// Close ends every connection and returns once they have gone.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close()
	s.running.Wait()
}

func (s *Server) accept(ctx context.Context) {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			s.running.Go(func() { s.serve(ctx, conn) })
		}
	}
}

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}
