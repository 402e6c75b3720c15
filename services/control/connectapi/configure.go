package connectapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/pkg/secret"
	"braid/services/control/connect"
	"braid/services/control/coordinator"
	"braid/services/control/jsonhttp"
	"braid/services/control/pipefile"
	"braid/services/control/transition"
)

// mostWarnings keeps a reply's headers within what clients and proxies take.
const mostWarnings = 30

func (s *server) create(r *http.Request) (any, error) {
	var body struct {
		Name   string         `json:"name"`
		Config connect.Config `json:"config"`
		State  string         `json:"initial_state"`
	}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	change := coordinator.ConnectorChange{New: true}
	switch strings.ToUpper(body.State) {
	case "", running:
	case paused:
		change.Paused = true
	case stopped:
		change.Paused, change.Halt = true, transition.Stopped
	default:
		return nil, registry.Errorf(http.StatusBadRequest, "initial_state must be RUNNING, PAUSED or STOPPED")
	}
	if body.Config == nil {
		return nil, registry.Errorf(http.StatusBadRequest, `The body must be {"name": ..., "config": {...}}`)
	}
	return s.put(r, cmp.Or(body.Name, body.Config["name"]), body.Config, change)
}

func (s *server) replace(r *http.Request) (any, error) {
	config := connect.Config{}
	if err := decode(r, &config); err != nil {
		return nil, err
	}
	return s.put(r, r.PathValue("name"), config, coordinator.ConnectorChange{})
}

func (s *server) patch(r *http.Request, k *connector) (any, error) {
	if err := decode(r, &k.Config); err != nil {
		return nil, err
	}
	return s.put(r, r.PathValue("name"), k.Config, coordinator.ConnectorChange{})
}

func (s *server) put(r *http.Request, name string, config connect.Config, change coordinator.ConnectorChange) (any, error) {
	const longestName = 255
	name = strings.TrimSpace(name)
	if inner, named := config["name"]; named && strings.TrimSpace(inner) != name {
		return nil, registry.Errorf(http.StatusBadRequest, "The configuration's name is not the connector's, %q", name)
	} else if len(name) > longestName || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, registry.Errorf(http.StatusBadRequest, "A connector's name has at most %d bytes, and no control characters", longestName)
	}
	config["name"] = name
	was, err := s.find(r, name)
	if err != nil {
		return nil, err
	}
	exists := registry.Errorf(http.StatusConflict, "Connector %s already exists", name)
	if was != nil && change.New {
		return nil, exists
	}
	translation, file, problems := s.translate(config, was)
	if len(problems) > 0 {
		return nil, problems
	}
	change.File, change.Vet, change.AllowDestructive = file, translation.Vet, jsonhttp.Flag(r, "allowDestructive")
	created, changes, err := s.c.PutConnector(r.Context(), change)
	if errors.Is(err, coordinator.ErrConnectorExists) {
		return nil, exists
	} else if err != nil {
		return nil, err
	}
	now, err := s.find(r, name)
	if now == nil {
		return nil, cmp.Or(err, error(registry.Errorf(http.StatusConflict, "Connector %s was deleted meanwhile", name)))
	}
	var notes []string
	for _, p := range now.record.Pending {
		notes = append(notes, "it waits: "+worded(p))
	}
	notes = append(notes, translation.Notes...)
	for _, c := range changes {
		notes = append(notes, strings.TrimPrefix(c.Action+" "+c.What, transition.Note+" "))
	}
	slog.Info("configured a connector", "connector", name, "pipeline", now.pipeline(), "notes", notes)
	reply := jsonhttp.Typed{Body: now.info(), Header: warnings(notes)}
	if created {
		location := url.URL{Scheme: "http", Host: r.Host}
		if r.TLS != nil {
			location.Scheme = "https"
		}
		reply.Status = http.StatusCreated
		reply.Header.Set("Location", location.String()+"/connectors/"+url.PathEscape(name))
	}
	return reply, nil
}

// warnings carries what Connect's replies have no member for. Some clients refuse one that they do not know.
func warnings(notes []string) http.Header {
	const longest = 200
	header := http.Header{}
	if len(notes) > mostWarnings {
		notes = append(notes[:mostWarnings:mostWarnings], "control's log has the rest")
	}
	for _, note := range notes {
		if len(note) > longest {
			note = strings.ToValidUTF8(note[:longest], "") + "..."
		}
		header.Add("Warning", "299 - "+strconv.QuoteToASCII(note))
	}
	return header
}

// translate returns the file of a connector. was is the one that it replaces, or nil.
func (s *server) translate(config connect.Config, was *connector) (*connect.Translation, *pipefile.File, problem.List) {
	translation, problems := connect.TranslateServed(config, s.worker)
	if len(problems) > 0 {
		return translation, nil, problems
	}
	file, problems := translation.Parse(s.c.Key)
	var before []*secret.Connection
	if was != nil {
		before = connections(&was.record.File)
	}
	// Stars stand for the stored password, which goes only to the address that it was given for.
	for _, c := range connections(file) {
		if len(c.Sealed) > 0 || !strings.Contains(c.URL, secret.Stars) {
			continue
		}
		i := slices.IndexFunc(before, func(old *secret.Connection) bool { return old.URL == c.URL })
		if i < 0 {
			problems = append(problems, problem.New("connect.password", "the password is given as stars, and none is stored for this address and user").WithFix("send the password itself"))
			break
		}
		*c = *before[i]
	}
	data, _ := json.Marshal(connector{Type: translation.Type, Config: config.Masked()}) // strings alone cannot fail
	file.Origin = &pipefile.Origin{Kind: pipefile.Connector, Data: data}
	return translation, file, problems
}

func connections(f *pipefile.File) (all []*secret.Connection) {
	for i := range f.Sources {
		all = append(all, &f.Sources[i].Connection)
	}
	for i := range f.Sinks {
		all = append(all, &f.Sinks[i].Connection)
	}
	return all
}

func plugins(*http.Request) (any, error) {
	var list []map[string]string
	for _, p := range connect.Plugins {
		list = append(list, map[string]string{"class": p.Class, "type": p.Type, "version": version})
	}
	return list, nil
}

// validate asks the databases too, and lays what they say at the setting that has their address.
func (s *server) validate(r *http.Request) (any, error) {
	config := connect.Config{}
	if err := decode(r, &config); err != nil {
		return nil, err
	}
	plugin, known := connect.FindPlugin(r.PathValue("class"))
	if !known {
		return nil, registry.Errorf(http.StatusBadRequest, "There is no connector %.200q: GET /connector-plugins lists them", r.PathValue("class"))
	}
	config["connector.class"] = cmp.Or(config["connector.class"], plugin.Class)
	if named, _ := connect.FindPlugin(strings.TrimSpace(config["connector.class"])); named.Type != plugin.Type || named.Address != plugin.Address {
		return nil, registry.Errorf(http.StatusBadRequest, "The configuration's connector.class is not the path's, %s", plugin.Class)
	}
	was, err := s.find(r, strings.TrimSpace(config["name"]))
	if err != nil {
		return nil, err
	}
	translation, file, problems := s.translate(config, was)
	if len(problems) == 0 {
		if problems, err = s.c.CheckConnector(r.Context(), coordinator.ConnectorChange{File: file, Vet: translation.Vet}); err != nil {
			return nil, err
		}
	}
	faults, masked := map[string][]string{}, config.Masked()
	for name := range config {
		faults[name] = []string{}
	}
	for _, p := range problems {
		name := cmp.Or(p.Place.File, plugin.Address)
		faults[name] = append(faults[name], worded(p))
	}
	var configs []any
	for order, name := range slices.Sorted(maps.Keys(faults)) {
		var value any
		if shown, set := masked[name]; set && len(faults[name]) == 0 { // where a URL is malformed, its password may not have been found
			value = shown
		}
		kind := "STRING"
		if masked[name] == secret.Stars {
			kind = "PASSWORD"
		}
		configs = append(configs, map[string]any{
			"definition": map[string]any{
				"name": name, "type": kind, "required": false, "default_value": nil, "importance": "MEDIUM", "documentation": "",
				"group": "Common", "width": "LONG", "display_name": name, "dependents": []string{}, "order": order,
			},
			"value": map[string]any{"name": name, "value": value, "recommended_values": []string{}, "errors": faults[name], "visible": true},
		})
	}
	return jsonhttp.Typed{
		Body:   map[string]any{"name": plugin.Class, "error_count": len(problems), "groups": []string{"Common"}, "configs": configs},
		Header: warnings(translation.Notes),
	}, nil
}
