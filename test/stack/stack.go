// Package stack runs Braid and the servers around it as plain processes on loopback.
//
// Invariant: a stack is its folder. Settings, data, logs and pid files are all
// there, so stacks with different folders and ports never meet, and only a
// process that the folder's pid files identify is ever signalled.
package stack

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// The names of a stack's processes.
const (
	Kafka      = "kafka"
	Postgres   = "postgres"
	Mongo      = "mongo"
	MSSQL      = "mssql-sim"
	MySQL      = "mysql"
	StarRocks  = "starrocks-sim"
	Jaeger     = "jaeger"
	TraceRelay = "trace-relay"

	Control         = "control"
	CapturePostgres = "capture-postgres"
	CaptureMSSQL    = "capture-mssql"
	CaptureMongo    = "capture-mongo"
	CaptureMySQL    = "capture-mysql"
	Joiner          = "joiner"
	MongoSink       = "mongo-sink"
	SQLSink         = "sql-sink"
	FileSink        = "file-sink"
)

var (
	// Servers are the processes that Braid works with.
	Servers = []string{Kafka, Postgres, Mongo, MSSQL, MySQL, StarRocks, Jaeger, TraceRelay}
	// OnRequest are the servers that start only when they are named.
	OnRequest = []string{MySQL, StarRocks}
	// Basic are the services that the orders example needs.
	Basic = []string{Control, CapturePostgres, CaptureMSSQL, Joiner, MongoSink}
	// Services are Braid's own processes.
	Services = slices.Concat(Basic, []string{CaptureMongo, CaptureMySQL, SQLSink, FileSink})
)

// Stack is one folder's set of processes. Its settings last from one command to the next.
type Stack struct {
	// Dir holds everything about the stack.
	Dir string `json:"-"`
	// Bin holds this repository's programs.
	Bin string `json:"-"`
	// Detached processes outlive the program that starts them.
	Detached bool `json:"-"`

	Ports Ports `json:"ports"`
	// Password is that of the SQL servers' administrators.
	Password string `json:"password"`
	// Key is the deployment key.
	Key string `json:"key"`
	// RealMSSQL is the URL of a SQL Server to use instead of the simulator.
	RealMSSQL string `json:"real_mssql,omitempty"`
	// RealStarRocks is the same for StarRocks.
	RealStarRocks string `json:"real_starrocks,omitempty"`
	// Secrets are BRAID_SECRET_* variables for the services, beside the example's.
	Secrets map[string]string `json:"secrets"`

	tools string
}

// Open reads the stack in dir, or describes a new one on the usual ports. It writes nothing.
func Open(dir string) (*Stack, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Stack{
		Dir: dir, Bin: filepath.Join(Root(), "bin"), Ports: maps.Clone(usualPorts),
		Password: "Br4-" + randomText(16), Key: randomText(52), Secrets: map[string]string{},
	}
	saved, err := os.ReadFile(s.settingsFile())
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		s.Ports = Ports{}
		err = json.Unmarshal(saved, s)
	}
	if err != nil {
		return nil, fmt.Errorf("read the stack in %s: %w", dir, err)
	}
	// A part that is newer than the stack gets the offset of the others.
	for name, port := range usualPorts {
		if s.Ports[name] == 0 {
			s.Ports[name] = port + s.Ports[Control] - usualPorts[Control]
		}
	}
	return s, nil
}

// DefaultDir is the folder of the stack whose env file was sourced, or else .stack in the checkout.
func DefaultDir() string {
	if dir := os.Getenv("BRAID_STACK"); dir != "" {
		return dir
	}
	return filepath.Join(Root(), ".stack")
}

// Exists reports whether the stack was ever started.
func (s *Stack) Exists() bool { return exists(s.settingsFile()) }

func (s *Stack) settingsFile() string       { return filepath.Join(s.Dir, "settings.json") }
func (s *Stack) dataDir(name string) string { return filepath.Join(s.Dir, "data", name) }
func (s *Stack) tool(name string) string    { return filepath.Join(s.tools, "bin", name) }
func (s *Stack) addr(name string) string    { return Loopback(s.Ports[name]) }

func (s *Stack) fileRoot() string { return "BRAID_FILE_ROOT=" + filepath.Join(s.Dir, "files") }

func randomText(length int) string { return (rand.Text() + rand.Text())[:length] }

// Names lists the stack's processes, servers first.
func (s *Stack) Names() []string {
	return slices.DeleteFunc(slices.Concat(Servers, Services), func(name string) bool {
		return name == MSSQL && s.RealMSSQL != "" || name == StarRocks && s.RealStarRocks != ""
	})
}

// Process returns one of the processes that Names lists. Start it with Stack.Start.
func (s *Stack) Process(name string) *Process {
	var p *Process
	switch name {
	case Kafka:
		p = s.kafka()
	case Postgres:
		p = s.postgres()
	case Mongo:
		p = s.mongo()
	case MSSQL:
		p = s.simulator()
	case MySQL:
		p = s.mysql()
	case StarRocks:
		p = s.starRocks()
	case Jaeger:
		p = s.jaeger()
	case TraceRelay:
		p = s.traceRelay()
	default:
		p = s.service(name)
	}
	p.Name, p.dir, p.detached = name, s.Dir, s.Detached
	return p
}

func (s *Stack) service(name string) *Process {
	servers := s.Addresses()
	service := Service{
		Name: name, Dir: s.Dir, Binary: filepath.Join(s.Bin, name), Port: s.Ports[name], Servers: servers,
		Env: []string{"BRAID_KEY=" + s.Key},
	}
	if name == Control {
		service.RegistryPort, service.ConnectPort = s.Ports[portRegistry], s.Ports[portConnect]
		service.ProxyPort, service.ConsolePort = s.Ports[portProxy], s.Ports[portConsole]
	}
	if name == FileSink {
		service.Env = append(service.Env, s.fileRoot())
	}
	secrets := map[string]string{
		"BRAID_SECRET_CRM_URL":       servers.MSSQLURL,
		"BRAID_SECRET_STORE_URL":     servers.PostgresURL,
		"BRAID_SECRET_MONGO_URL":     servers.MongoURL,
		"BRAID_SECRET_MYSQL_URL":     servers.MySQLURL,
		"BRAID_SECRET_STARROCKS_URL": servers.StarRocksURL,
	}
	for secret := range s.Secrets {
		delete(secrets, strings.TrimSuffix(secret, "_FILE"))
	}
	maps.Copy(secrets, s.Secrets)
	for _, secret := range slices.Sorted(maps.Keys(secrets)) {
		service.Env = append(service.Env, secret+"="+secrets[secret])
	}
	return service.Process()
}

// Start returns once the named processes answer, having started those that were
// not running: servers first, then services. It starts nothing if a port is taken.
func (s *Stack) Start(ctx context.Context, names ...string) error {
	var taken []error
	for _, name := range names {
		if p := s.Process(name); p.Pid() == 0 {
			taken = append(taken, p.checkPorts())
		}
	}
	if err := errors.Join(taken...); err != nil {
		return err
	}
	if err := s.save(); err != nil {
		return err
	}
	if err := s.each(Servers, names, func(p *Process) error { return p.Start(ctx) }); err != nil {
		return err
	}
	return s.each(Services, names, func(p *Process) error {
		if err := stopIfOutdated(p); err != nil {
			return err
		}
		return p.Start(ctx)
	})
}

func (s *Stack) save() (err error) {
	// Destroy empties the folder, so never move in with other files.
	if others, _ := os.ReadDir(s.Dir); len(others) > 0 && !s.Exists() {
		return fmt.Errorf("%s holds other files: give the stack an empty or new folder", s.Dir)
	}
	if s.tools, err = Tools(); err != nil {
		return err
	}
	settings, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(s.settingsFile(), settings, 0o600); err != nil {
		return err
	}
	if err := s.placePostgresHome(); err != nil {
		return err
	}
	return s.writeEnv()
}

// stopIfOutdated stops a service that runs with another binary or other settings than it would now get.
func stopIfOutdated(p *Process) error {
	binary, err := os.Open(p.argv[0])
	if err != nil {
		return fmt.Errorf("%s is not built; run 'make build': %w", p.Name, err)
	}
	defer binary.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.MultiReader(binary, strings.NewReader(strings.Join(p.Env, "\x00")))); err != nil {
		return err
	}
	file, version := filepath.Join(p.dir, "run", p.Name+".version"), hash.Sum(nil)
	if running, _ := os.ReadFile(file); slices.Equal(running, version) {
		return nil
	}
	if err := p.Stop(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, version, 0o644)
}

// each acts at the same time on the processes of a group that are also in names.
func (s *Stack) each(group, names []string, act func(*Process) error) error {
	errs := make([]error, len(group))
	var wg sync.WaitGroup
	for i, name := range group {
		if slices.Contains(names, name) {
			wg.Go(func() { errs[i] = act(s.Process(name)) })
		}
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Down stops every process, services first, and keeps the data.
func (s *Stack) Down() error {
	stop := func(p *Process) error {
		if err := p.Stop(); !errors.Is(err, ErrKilled) {
			return err
		}
		return nil
	}
	return errors.Join(s.each(Services, Services, stop), s.each(Servers, Servers, stop))
}

// Destroy ends every process and removes the stack's folder.
func (s *Stack) Destroy() error {
	if !s.Exists() {
		return nil
	}
	all := slices.Concat(Services, Servers)
	err := s.each(all, all, func(p *Process) error {
		if p.Name == Postgres { // killed, it would leave its shared memory behind
			return p.Stop()
		}
		return p.Kill()
	})
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(s.postgresHome()), os.RemoveAll(s.Dir))
}
