package statements

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/services/control/connect"
	"braid/services/control/pipefile"
)

// importer gathers what some files define.
type importer struct {
	connectors []*connect.Translation
	// relations are the streams and tables, each after those that it reads.
	relations  []*imported
	properties properties
	notes      []string
	problems   problem.List
}

// Import implements StatementService.
func (*Service) Import(_ context.Context, request *api.ImportRequest) (*api.ImportResponse, error) {
	im := &importer{properties: properties{}}
	var configs []*api.TextFile
	for _, file := range request.Files {
		text, err := scriptText(file)
		if err == nil && isConfig(file.Name, text) {
			configs = append(configs, &api.TextFile{Name: file.Name, Text: text})
		} else if err == nil {
			err = im.addScript(file.Name, text)
		}
		im.report(inFile(err, file.Name, 0))
	}
	im.addConnectors(configs)
	if len(im.problems) > 0 {
		return nil, im.problems
	}
	response := &api.ImportResponse{}
	for _, t := range im.connectors {
		response.Secrets = append(response.Secrets, t.HidePasswords()...)
	}
	slices.Sort(response.Secrets)
	response.Secrets = slices.Compact(response.Secrets)
	im.advise()
	text, err := im.write(cmp.Or(request.Name, "imported"), response.Secrets)
	response.PipelineFile, response.Notes = text, im.notes
	return response, err
}

func (im *importer) report(err error) {
	im.problems = append(im.problems, problem.All(err, "import.unreadable")...)
}

func (im *importer) note(at problem.Place, format string, args ...any) {
	im.notes = append(im.notes, at.String()+": "+fmt.Sprintf(format, args...))
}

// isConfig tells a connector's or worker's settings from a script.
func isConfig(name, text string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".json", ".properties":
		return true
	case ".sql", ".ksql":
		return false
	}
	return strings.HasPrefix(strings.TrimSpace(text), "{") || strings.Contains(text, "connector.class") || strings.Contains(text, "value.converter")
}

func (im *importer) addConnectors(files []*api.TextFile) {
	var worker connect.Config
	configs := make([]connect.Config, len(files))
	for i, file := range files {
		config, err := connect.ReadConfig([]byte(file.Text))
		switch {
		case err != nil:
			im.report(inFile(problem.From(err, "import.unreadable"), file.Name, 0))
		case strings.EqualFold(path.Ext(file.Name), ".json") && !strings.HasPrefix(strings.TrimSpace(file.Text), "{"):
			im.report(problem.New("import.unreadable", "the file does not start with a JSON object").At(problem.Place{File: file.Name, Line: 1, Column: 1}).
				WithFix("keep just one connector's { ... }, with no comment or command before it"))
		case config["connector.class"] != "":
			configs[i] = config
		case worker == nil && config["bootstrap.servers"] != "" || worker == nil && config["value.converter"] != "" && config["name"] == "":
			worker = config
		default:
			im.report(problem.New("import.unknown_file", "it has no connector.class").At(problem.Place{File: file.Name}).
				WithFix("give each connector's settings a file of their own, and at most one worker's file; a ksql script's name ends in .sql"))
		}
	}
	names := map[string]string{}
	for i, config := range configs {
		if config == nil {
			continue
		}
		file := files[i]
		// The body of a PUT has no name, which is in its URL.
		base := path.Base(strings.ReplaceAll(file.Name, `\`, "/"))
		config["name"] = cmp.Or(config["name"], strings.TrimSuffix(base, path.Ext(base)))
		t, problems := connect.Translate(config, worker)
		im.report(reword(problems.Err(), func(p *problem.Error) { p.Place = placeOfSetting(file, p.Place.File) }))
		if len(problems) > 0 {
			continue
		}
		// Names that are this much alike would share the variable for a password.
		folded := strings.ToUpper(strings.ReplaceAll(t.Name, "-", "_"))
		if other := names[folded]; other != "" {
			im.report(problem.New("import.duplicate", "%s has a connector of the same name, or nearly", other).WithFix("rename one of them").At(placeOfSetting(file, "name")))
		}
		names[folded], im.connectors = file.Name, append(im.connectors, t)
		for _, note := range t.Notes {
			im.note(problem.Place{File: file.Name}, "%s", note)
		}
	}
}

// placeOfSetting finds the last line that gives a setting, in JSON or in properties. It is the file alone if none does.
func placeOfSetting(file *api.TextFile, setting string) problem.Place {
	at := problem.Place{File: file.Name}
	for i, line := range strings.Split(file.Text, "\n") {
		before, after, found := strings.Cut(line, strconv.Quote(setting))
		if !found || !strings.HasPrefix(strings.TrimSpace(after), ":") {
			before, after, found = strings.Cut(line, setting)
			found = found && strings.TrimSpace(before) == "" && strings.IndexAny(after, "=: \t") == 0
		}
		if found && setting != "" {
			at.Line, at.Column = i+1, len([]rune(before))+1
		}
	}
	return at
}

// write returns the pipeline file, having made sure that it can be read.
func (im *importer) write(name string, secrets []string) (string, error) {
	var text strings.Builder
	if len(secrets) > 0 {
		fmt.Fprintf(&text, "# The services that connect need these passwords: %s\n", strings.Join(secrets, ", "))
	}
	for _, note := range im.notes {
		fmt.Fprintf(&text, "# %s\n", oneLine(note))
	}
	head := yaml.MapSlice{{Key: "name", Value: name}}
	var sources, sinks yaml.MapSlice
	partitions, stops := 0, false
	for _, t := range im.connectors {
		sources, partitions, stops = append(sources, t.Sources...), max(partitions, t.Partitions), stops || t.StopOnError
		// A connector names its sinks after their topics, which another may read too.
		for _, sink := range t.Sinks {
			if sink.Key = connect.PipelineName(t.Name + "-" + sink.Key.(string)); len(t.Sinks) == 1 {
				sink.Key = t.Name
			}
			sinks = append(sinks, sink)
		}
	}
	if stops {
		head = append(head, yaml.MapItem{Key: "on_error", Value: "stop"})
	}
	if partitions > 0 {
		head = append(head, yaml.MapItem{Key: "partitions", Value: partitions})
	}
	views := im.views()
	if len(sources)+len(views)+len(sinks) == 0 {
		return "", problem.New("import.nothing", "the files have no connector and no CREATE ... AS SELECT").WithFix("name the files that have them")
	}
	for _, part := range []yaml.MapSlice{head, {{Key: "sources", Value: sources}}, nil, {{Key: "sinks", Value: sinks}}} {
		if part == nil {
			text.WriteString(views)
			continue
		}
		if entries, section := part[0].Value.(yaml.MapSlice); section && len(entries) == 0 {
			continue
		}
		written, err := yaml.MarshalWithOptions(part, yaml.IndentSequence(true))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "%s\n", written)
	}
	// With no key, a password that was left in clear is a problem too.
	_, problems := pipefile.Parse("the imported file", text.String(), "")
	return strings.TrimRight(text.String(), "\n") + "\n", problems.Err()
}
