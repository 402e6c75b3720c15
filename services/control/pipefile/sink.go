package pipefile

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"braid/pkg/secret"
	"braid/pkg/spec"
)

// The modes of a sink.
const (
	Upsert = "upsert"
	Append = "append"
)

// Sink is a target.
type Sink struct {
	Name                Text              `json:"name"`
	Kind                string            `json:"kind"`
	From                Text              `json:"from"`
	Connection          secret.Connection `json:"connection,omitzero"`
	Database            string            `json:"database,omitempty"`
	Collection          string            `json:"collection,omitempty"`
	Adopt               bool              `json:"adopt,omitempty"`
	DropSubMilliseconds bool              `json:"drop_sub_milliseconds,omitempty"`
	Table               string            `json:"table,omitempty"`
	Columns             []Text            `json:"columns,omitempty"`
	// Mode is empty if the topic decides.
	Mode  string     `json:"mode,omitempty"`
	Files spec.Files `json:"files,omitzero"`
	Sharing
	// Unusable says that a mistake was reported which leaves the target unknown.
	Unusable bool `json:"-"`
}

func (r *reader) sink(e entry) Sink {
	kind, s := r.open(e, "sink", sinkKinds, sinkSettings)
	sink := Sink{
		Name: e.key, Kind: kind, Adopt: s.flag("adopt"), DropSubMilliseconds: s.flag("drop_sub_milliseconds"),
		Columns: s.names("columns"), Mode: s.choice("mode"), Sharing: s.sharing(), From: s.text("from"),
	}
	if n := s.values["columns"]; n != nil && n.kind == list && len(n.items) == 0 {
		r.report(n.Place, "file.value", "columns is empty", "list some, or leave the setting out to write them all")
	}
	usable := false
	switch kind {
	case "":
	case spec.Mongo:
		sink.Connection, usable = s.connection()
		sink.Database, sink.Collection = s.text("database").Value, s.text("collection").Value
		if sink.Mode == Append {
			r.report(s.values["mode"].Place, "file.value", "a collection has no mode append", "leave mode out: a stream is appended")
		}
		usable = usable && sink.Database != "" && sink.Collection != ""
	case spec.File:
		sink.Files, sink.Mode = s.files(), Append
		usable = sink.Files.Path != ""
	default:
		sink.Connection, usable = s.connection()
		sink.Table = s.text("table").Value
		usable = usable && sink.Table != ""
	}
	sink.Unusable = !usable
	return sink
}

func (s *settings) files() spec.Files {
	return spec.Files{
		Path:        s.folder("path"),
		Format:      cmp.Or(s.choice("format"), spec.JSONLines),
		Folders:     cmp.Or(s.choice("folders"), spec.Daily),
		RollBytes:   s.size("roll_size", 128<<20),
		RollSeconds: s.seconds("roll_age", 15*time.Minute),
		IdleSeconds: s.seconds("roll_idle", time.Minute),
	}
}

// folder reads a path under the file sink's root. Names that start with a dot are left to the service.
func (s *settings) folder(key string) string {
	const longestName, longestPath = 255, 1024
	t := s.text(key)
	if t.Value == "" {
		return ""
	}
	folder := path.Clean(t.Value)
	unfit := func(name string) bool { return name == "" || name[0] == '.' || len(name) > longestName }
	if len(folder) > longestPath || slices.ContainsFunc(strings.Split(folder, "/"), unfit) ||
		strings.ContainsFunc(folder, unicode.IsControl) || strings.Contains(folder, `\`) || strings.Contains(t.Value, "://") {
		s.refuse(key, t,
			fmt.Sprintf("name a folder inside the file sink's BRAID_FILE_ROOT, as in logs/app: no leading /, no \\, and no name that starts with a dot or has over %d bytes", longestName))
		return ""
	}
	return folder
}

const sizePattern = `^(\d{1,13}(?:\.\d+)?) *(?:([kmgKMG])[iI]?)?[bB]?$`

var sizeForm = regexp.MustCompile(sizePattern)

func (s *settings) size(key string, otherwise int64) int64 {
	const least, most = 1 << 10, 64 << 30
	t := s.text(key)
	if t.Value == "" {
		return otherwise
	}
	if m := sizeForm.FindStringSubmatch(strings.ToLower(t.Value)); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		if n *= map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[m[2]]; n >= least && n <= most {
			return int64(n)
		}
	}
	s.refuse(key, t, "use a size from 1KB to 64GB, such as 128MB")
	return otherwise
}

func (s *settings) seconds(key string, otherwise time.Duration) int64 {
	const most = 7 * 24 * time.Hour
	if t := s.text(key); t.Value != "" {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(t.Value, " ", "")))
		if err == nil && d >= time.Second && d <= most && d%time.Second == 0 {
			return int64(d / time.Second)
		}
		s.refuse(key, t, "use whole seconds from 1s to 168h, such as 30s, 5m or 1h30m")
	}
	return int64(otherwise / time.Second)
}
