package stack

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// Ports that are not the main port of the process with the same name.
const (
	portKafkaController = "kafka-controller"
	portJaegerCollector = "jaeger-collector"
	portStarRocksSQL    = "starrocks-sql" // its main one takes loads
	portRegistry        = "registry"
	portProxy           = "rest-proxy"
	portConnect         = "connect"
	portConsole         = "console"
)

var usualPorts = map[string]int{
	Kafka: 9092, portKafkaController: 9093,
	Postgres: 5432, Mongo: 27017, MSSQL: 1433, MySQL: 3306, StarRocks: 8030, portStarRocksSQL: 9030,
	Jaeger: 16686, portJaegerCollector: 14250, TraceRelay: 4317,
	Control: 7400, portRegistry: 8081, portProxy: 8082, portConnect: 8083, portConsole: 8084,
	CapturePostgres: 7401, CaptureMSSQL: 7402, Joiner: 7403, MongoSink: 7404,
	CaptureMongo: 7405, CaptureMySQL: 7406, SQLSink: 7407, FileSink: 7408,
}

// Ports says where each part of a stack listens, by name.
type Ports map[string]int

// OffsetPorts returns each part's usual port plus offset.
func OffsetPorts(offset int) (Ports, error) {
	const most = 65535 - 27017
	if offset < 0 || offset > most {
		return nil, fmt.Errorf("the port offset is %d, and must be between 0 and %d", offset, most)
	}
	ports := Ports{}
	for name, port := range usualPorts {
		ports[name] = port + offset
	}
	return ports, nil
}

// FreePorts returns an unused port for each part.
func FreePorts() (Ports, error) {
	ports := Ports{}
	for name := range usualPorts {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		ports[name] = port
	}
	return ports, nil
}

var claims struct {
	sync.Mutex
	held []net.Listener
}

// FreePort returns a port that stays free while its server is down. It lies below
// the range that the kernel gives to outgoing connections, and other callers on
// this machine skip it for as long as this program runs.
func FreePort() (int, error) { return FreePortRun(1) }

// FreePortRun returns the first of n ports in a row, each as FreePort would.
func FreePortRun(n int) (int, error) {
	for range 1000 {
		first, claimed := 18000+rand.IntN(9000-n), 0
		for claimed < n && claimPort(first+claimed) {
			claimed++
		}
		if claimed == n {
			return first, nil
		}
	}
	return 0, errors.New("found no free port between 18000 and 27000")
}

func claimPort(port int) bool {
	claim, err := net.Listen("unix", fmt.Sprintf("@braid-port-%d", port))
	if err != nil {
		return false
	}
	if !portFree(port) {
		claim.Close()
		return false
	}
	claims.Lock()
	defer claims.Unlock()
	claims.held = append(claims.held, claim)
	return true
}

// portFree binds without listening. A child process that is being started at this
// moment briefly inherits the socket, and a listening one would keep the server out.
func portFree(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// Loopback returns the address of a local port.
func Loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
