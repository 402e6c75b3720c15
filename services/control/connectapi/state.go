package connectapi

import (
	"net/http"
	"slices"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/services/control/connect"
	"braid/services/control/coordinator"
	"braid/services/control/jsonhttp"
	"braid/services/control/transition"
)

// The states of connectors and tasks.
const (
	running    = "RUNNING"
	paused     = "PAUSED"
	stopped    = "STOPPED"
	failed     = "FAILED"
	unassigned = "UNASSIGNED"
)

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

type info struct {
	Name   string         `json:"name"`
	Config connect.Config `json:"config"`
	Tasks  []taskID       `json:"tasks"`
	Type   string         `json:"type"`
}

type state struct {
	State  string `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
}

type taskState struct {
	ID int `json:"id"`
	state
}

type status struct {
	Name      string      `json:"name"`
	Connector state       `json:"connector"`
	Tasks     []taskState `json:"tasks"`
	Type      string      `json:"type"`
}

// tasks are one, which stands for all the pipeline's units, or none while the connector is stopped.
func (k *connector) tasks() []taskID {
	if k.record.Halt == transition.Stopped {
		return []taskID{}
	}
	return []taskID{{Connector: k.name()}}
}

func (k *connector) info() info { return info{k.name(), k.Config, k.tasks(), k.Type} }

// status words that of the connector's pipeline. Its problems are the task's trace, even if it goes on in spite of them.
func (k *connector) status(r *http.Request, all *api.GetStatusResponse) status {
	s := status{Name: k.name(), Connector: state{State: running, Worker: r.Host}, Tasks: []taskState{}, Type: k.Type}
	task := s.Connector
	for _, p := range all.Pipelines {
		if p.Name != k.pipeline() {
			continue
		}
		var problems problem.List
		for _, found := range p.Problems {
			problems = append(problems, found.Err())
		}
		switch task.Trace = lines(problems); p.State {
		case coordinator.Paused:
			s.Connector.State, task.State = paused, paused
		case coordinator.Failed:
			task.State = failed
		case coordinator.Stalled:
			task.State = unassigned
		}
	}
	if len(k.tasks()) == 0 {
		s.Connector.State = stopped
	} else {
		s.Tasks = append(s.Tasks, taskState{state: task})
	}
	return s
}

func (s *server) list(r *http.Request) (any, error) {
	records, err := s.c.Connectors(r.Context())
	expand := r.URL.Query()["expand"]
	var all *api.GetStatusResponse
	if err == nil && slices.Contains(expand, "status") {
		all, err = s.c.GetStatus(r.Context(), &api.GetStatusRequest{})
	}
	if err != nil {
		return nil, err
	}
	names, expanded := []string{}, map[string]map[string]any{}
	for _, record := range records {
		k, err := connectorOf(record)
		if err != nil {
			return nil, err
		}
		parts := map[string]any{}
		if slices.Contains(expand, "info") {
			parts["info"] = k.info()
		}
		if all != nil {
			parts["status"] = k.status(r, all)
		}
		names, expanded[k.name()] = append(names, k.name()), parts
	}
	if len(expand) > 0 {
		return expanded, nil
	}
	return names, nil
}

func getInfo(_ *http.Request, k *connector) (any, error) { return k.info(), nil }

func getConfig(_ *http.Request, k *connector) (any, error) { return k.Config, nil }

func getTasks(_ *http.Request, k *connector) (any, error) {
	tasks := []any{}
	for _, id := range k.tasks() {
		tasks = append(tasks, map[string]any{"id": id, "config": k.Config})
	}
	return tasks, nil
}

func getTopics(_ *http.Request, k *connector) (any, error) {
	names := []string{}
	for _, t := range k.record.Pipeline.Topics() {
		names = append(names, t.Name)
	}
	return map[string]any{k.name(): map[string]any{"topics": names}}, nil
}

func (s *server) statusOf(r *http.Request, k *connector) (status, error) {
	all, err := s.c.GetStatus(r.Context(), &api.GetStatusRequest{Name: k.pipeline()})
	if err != nil {
		return status{}, err
	}
	return k.status(r, all), nil
}

func (s *server) getStatus(r *http.Request, k *connector) (any, error) { return s.statusOf(r, k) }

func (s *server) getTaskStatus(r *http.Request, k *connector) (any, error) {
	now, err := s.statusOf(r, k)
	if err != nil {
		return nil, err
	}
	return now.Tasks[0], nil
}

func (s *server) pause(r *http.Request, k *connector) (any, error) {
	_, err := s.c.Pause(r.Context(), &api.PauseRequest{Name: k.pipeline()})
	return jsonhttp.Typed{Status: http.StatusAccepted}, err
}

func (s *server) resume(r *http.Request, k *connector) (any, error) {
	_, err := s.c.Resume(r.Context(), &api.ResumeRequest{Name: k.pipeline()})
	return jsonhttp.Typed{Status: http.StatusAccepted}, err
}

func (s *server) stop(r *http.Request, k *connector) (any, error) {
	return jsonhttp.Typed{Status: http.StatusNoContent}, s.c.StopConnector(r.Context(), k.pipeline())
}

func (s *server) remove(r *http.Request, k *connector) (any, error) {
	return jsonhttp.Typed{Status: http.StatusNoContent}, s.c.DeleteConnector(r.Context(), k.pipeline())
}

func (s *server) restart(r *http.Request, k *connector) (any, error) {
	if jsonhttp.Flag(r, "onlyFailed") {
		now, err := s.statusOf(r, k)
		if err != nil || !slices.ContainsFunc(now.Tasks, func(t taskState) bool { return t.State == failed }) {
			return jsonhttp.Typed{Status: http.StatusAccepted, Body: now}, err
		}
	}
	if err := s.c.RestartConnector(r.Context(), k.pipeline()); err != nil || !jsonhttp.Flag(r, "onlyFailed") && !jsonhttp.Flag(r, "includeTasks") {
		return jsonhttp.Typed{Status: http.StatusNoContent}, err
	}
	now, err := s.statusOf(r, k)
	return jsonhttp.Typed{Status: http.StatusAccepted, Body: now}, err
}
