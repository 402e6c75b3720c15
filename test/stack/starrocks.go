package stack

import (
	"fmt"
	"path/filepath"
)

// RealStarRocks returns STARROCKS_URL, unless that comes from a stack's env file and names its simulator.
func RealStarRocks() string {
	if a := AddressesFromEnv(); a.StarRocksURL != a.StarRocksSimulatorURL {
		return a.StarRocksURL
	}
	return ""
}

func (s *Stack) starRocksURL() string {
	return fmt.Sprintf("starrocks://root:%s@%s/demo?http-port=%d", s.Password, s.addr(portStarRocksSQL), s.Ports[StarRocks])
}

func (s *Stack) starRocks() *Process {
	return &Process{
		Env:   []string{"STARROCKS_PASSWORD=" + s.Password},
		argv:  []string{filepath.Join(s.Bin, StarRocks), "-sql", s.addr(portStarRocksSQL), "-http", s.addr(StarRocks)},
		ports: []int{s.Ports[StarRocks], s.Ports[portStarRocksSQL]},
		ready: accepts(s.Ports[StarRocks]),
	}
}
