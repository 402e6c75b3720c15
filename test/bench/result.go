package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
)

// The contenders. Connect is Kafka Connect with the stage's connector, and Alone a database with no pipeline.
const (
	Braid   = "braid"
	Streams = "streams"
	Flink   = "flink"
	Connect = "connect"
	Alone   = "alone"
)

// Usage is what a process used during a measurement.
type Usage struct {
	CPU    float64 `json:"cpu_s"`
	PeakMB float64 `json:"peak_mb,omitempty"`
}

// Result is one measurement, or one failed trial. A results file has one on each line.
type Result struct {
	Suite     string `json:"suite"`
	Row       string `json:"row"`
	Contender string `json:"contender"`
	Round     int    `json:"round"`
	// Size is how many rows, changes or other units the work had.
	Size    int     `json:"size"`
	Seconds float64 `json:"seconds"`
	// Figures are further measurements, each named with its unit.
	Figures map[string]float64 `json:"figures,omitempty"`
	// Own are the contender's processes.
	Own     map[string]Usage `json:"own,omitempty"`
	Servers map[string]Usage `json:"servers,omitempty"`
	Error   string           `json:"error,omitempty"`
}

// Total adds up the contender's processes.
func (r Result) Total() (total Usage) {
	for _, u := range r.Own {
		total.CPU += u.CPU
		total.PeakMB += u.PeakMB
	}
	return total
}

func (r Result) String() string {
	text := fmt.Sprintf("%s, %s, size %d, round %d: ", r.Row, r.Contender, r.Size, r.Round)
	if r.Error != "" {
		return text + "FAILED: " + r.Error
	}
	text += fmt.Sprintf("%.2f s, %.0f/s", r.Seconds, float64(r.Size)/r.Seconds)
	for _, name := range slices.Sorted(maps.Keys(r.Figures)) {
		text += fmt.Sprintf(", %s %.1f", name, r.Figures[name])
	}
	text += "\n   "
	for _, name := range slices.Sorted(maps.Keys(r.Own)) {
		text += fmt.Sprintf(" %s %.2f cpu-s %.0f MB;", name, r.Own[name].CPU, r.Own[name].PeakMB)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Servers)) {
		text += fmt.Sprintf(" %s %.2f cpu-s;", name, r.Servers[name].CPU)
	}
	return text
}

// Append adds the result to a file.
func (r Result) Append(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

// Read returns the results that Append wrote.
func Read(file io.Reader) (all []Result, err error) {
	for decoder := json.NewDecoder(file); decoder.More(); {
		var r Result
		if err := decoder.Decode(&r); err != nil {
			return nil, fmt.Errorf("result %d: %w", len(all)+1, err)
		}
		all = append(all, r)
	}
	return all, nil
}
