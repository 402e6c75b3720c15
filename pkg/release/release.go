// Package release says which release of Braid a program is, and keeps it from
// misreading what a later one stored.
//
// Invariant: whatever is stored carries the version of its format, and is not
// acted on or replaced if that is newer than the reader knows. No version counts as 1.
package release

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"

	"braid/pkg/problem"
)

// Number is the release's own.
const Number = "0.1.0"

// String returns what follows a program's name in its answer to --version.
func String() string {
	var commit, changed string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				commit = fmt.Sprintf("commit %.12s", s.Value)
			} else if s.Key == "vcs.modified" && s.Value == "true" {
				changed = " with changes"
			}
		}
	}
	if commit != "" {
		commit += changed + ", "
	}
	return fmt.Sprintf("%s (%s%s %s/%s)", Number, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// CheckFormat refuses a format that is newer than the known one. what names the stored thing, in the singular.
func CheckFormat(what string, found, known int) error {
	if found <= known {
		return nil
	}
	return problem.New("format.newer", "%s is stored in format %d, and Braid %s reads up to format %d", what, found, Number, known).
		WithFix("run the newer release of Braid that wrote it")
}

// Decode reads a JSON object, unless its "version" is newer than the known one.
// That comes first, since a newer format may give its other members other types.
func Decode(what string, stored []byte, known int, into any) error {
	var head struct{ Version int }
	err := json.Unmarshal(stored, &head)
	if err == nil {
		if err := CheckFormat(what, head.Version, known); err != nil {
			return err
		}
		err = json.Unmarshal(stored, into)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", what, err)
	}
	return nil
}
