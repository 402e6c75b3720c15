package stack

import (
	"net/url"
	"os"
	"path/filepath"
)

// RealStarRocks returns STARROCKS_URL, unless that comes from a stack's env file and names its simulator.
func RealStarRocks() string {
	if a := AddressesFromEnv(); a.StarRocksURL != a.StarRocksSimulatorURL {
		return os.Getenv("STARROCKS_URL")
	}
	return ""
}

func (s *Stack) starRocksURL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("root", s.Password), Host: s.addr(StarRocks), Path: "demo"}).String()
}

func (s *Stack) starRocks() *Process {
	return &Process{
		argv:  []string{filepath.Join(s.Bin, StarRocks), "-listen", s.addr(StarRocks)},
		ports: []int{s.Ports[StarRocks]},
		ready: accepts(s.Ports[StarRocks]),
	}
}
