package service

import (
	"os"
	"path/filepath"
	"runtime/pprof"
)

// startProfile writes a CPU profile of the whole run into the folder that
// BRAID_PROFILE_DIR names, if any. The function that it returns finishes the file.
func startProfile() (stop func()) {
	dir := os.Getenv("BRAID_PROFILE_DIR")
	if dir == "" {
		return func() {}
	}
	file, err := os.Create(filepath.Join(dir, filepath.Base(os.Args[0])+".prof"))
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		LogError("cannot write a CPU profile", err)
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}
}
