// Package deploy checks the Kubernetes base, without a cluster.
package deploy

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/manual"
	"braid/test/stack"
)

// object has what these tests read of any kind of object. Its tags are those that differ from a name in lower case.
type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		ServiceName string `yaml:"serviceName"`
		ClusterIP   string `yaml:"clusterIP"`
		Selector    map[string]any
		Ports       []struct {
			TargetPort string `yaml:"targetPort"`
		}
		Claims   []struct{ Metadata metadata } `yaml:"volumeClaimTemplates"`
		Template struct {
			Metadata metadata
			Spec     struct {
				Security   map[string]any `yaml:"securityContext"`
				Containers []container
				Volumes    []metadata
			}
		}
	}
}

type metadata struct {
	Name, Namespace string
	Labels          map[string]string
}

type container struct {
	Image   string
	Env     []struct{ Name, Value string }
	EnvFrom []map[string]metadata `yaml:"envFrom"`
	Ports   []port
	Mounts  []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Resources map[string]map[string]string
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type port struct {
	Name   string
	Number int `yaml:"containerPort"`
}

type probe struct{ Exec struct{ Command []string } }

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(stack.Root(), name))
	require.NoError(t, err)
	return string(text)
}

// run returns what one of the operations tools prints, given its standard input.
func run(t *testing.T, tool, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), harness.OperationsTool(t, tool), args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// build renders the base under the manual's overlay, and returns the text and the objects by kind and name.
func build(t *testing.T) (string, map[string]object) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "kubernetes"), os.DirFS("../../deploy/kubernetes")))
	blocks := slices.DeleteFunc(manual.Blocks(t, "docs/operations.md", "yaml"), func(b manual.Block) bool { return !strings.Contains(b.Text, "../kubernetes") })
	overlay := filepath.Join(dir, "mine")
	require.NoError(t, os.Mkdir(overlay, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(manual.Script(t, blocks)), 0o600))
	text, err := run(t, "kustomize", "", "build", overlay)
	require.NoError(t, err, text)
	objects := map[string]object{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var o object
		require.NoError(t, yaml.Unmarshal([]byte(document), &o))
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	return text, objects
}

func TestKubernetesBaseFitsTheSchemas(t *testing.T) {
	text, objects := build(t)
	// The last object shows that the check is strict.
	const misspelt = "---\n{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: wrong}, spec: {selector: {}, template: {spec: {containers: [{name: c, livenesProbe: {}}]}}}}"
	out, err := run(t, "kubernetes-validate", text+misspelt, "--strict", "-k", "1.37", "-")
	assert.Error(t, err)
	assert.Contains(t, out, "livenesProbe")
	assert.Equal(t, len(objects), strings.Count(out, "passed for resource"), out)
}

func TestServicesSelectPodsThatHaveTheirPorts(t *testing.T) {
	_, objects := build(t)
	for name, want := range map[string]int{"braid-replicas": len(stack.Services), "braid-control": 1} {
		service, selected := objects["Service/"+name].Spec, 0
		for _, o := range objects {
			pod, matches := o.Spec.Template, o.Kind == "StatefulSet"
			for label, value := range service.Selector {
				matches = matches && pod.Metadata.Labels[label] == value
			}
			if !matches {
				continue
			}
			selected++
			for _, target := range service.Ports {
				assert.True(t, slices.ContainsFunc(pod.Spec.Containers[0].Ports, func(p port) bool { return p.Name == target.TargetPort }), "%s lacks port %s", o.Metadata.Name, target.TargetPort)
			}
		}
		assert.Equal(t, want, selected, name)
	}
}

// Each service runs as a process with its pod's settings. Only the folders and addresses are moved.
func TestServicesRunAsTheirPodsSay(t *testing.T) {
	const token = "sesame"
	_, objects := build(t)
	d, settings, dockerfile := harness.Deploy(t, harness.Only()), read(t, "docs/settings.md"), read(t, "deploy/Dockerfile")
	for _, service := range stack.Services {
		set := objects["StatefulSet/braid-"+service]
		pod := set.Spec.Template.Spec
		require.Len(t, pod.Containers, 1, service)
		c := pod.Containers[0]
		assert.Contains(t, c.Image, "braid/"+service)
		assert.Equal(t, true, pod.Security["runAsNonRoot"])
		assert.Contains(t, dockerfile, fmt.Sprintf("USER %v:%v", pod.Security["runAsUser"], pod.Security["runAsGroup"]))
		assert.Len(t, c.Resources["requests"], 2, service)
		assert.Len(t, c.Resources["limits"], 2, service)

		root, volumes := t.TempDir(), pod.Volumes
		for _, claim := range set.Spec.Claims {
			volumes = append(volumes, claim.Metadata)
		}
		require.Len(t, volumes, len(c.Mounts), service)
		for _, m := range c.Mounts {
			require.True(t, slices.ContainsFunc(volumes, func(v metadata) bool { return v.Name == m.Name }), "%s lacks volume %s", service, m.Name)
			require.NoError(t, os.Mkdir(root+m.Path, 0o700))
		}
		require.NoError(t, os.WriteFile(root+"/secrets/token", []byte(token), 0o600))
		require.NoError(t, os.WriteFile(root+"/secrets/key", []byte(d.Key), 0o600))

		env := maps.Clone(objects["ConfigMap/"+c.EnvFrom[0]["configMapRef"].Name].Data)
		require.Equal(t, "kafka.example.com:9092", env["KAFKA_BROKERS"])
		for _, variable := range c.Env {
			if variable.Value != "" {
				env[variable.Name] = variable.Value
			} else {
				// A reference expands only to a variable that comes before it.
				require.NotContains(t, env, "BRAID_ADVERTISE")
			}
		}
		_, grpcPort, err := net.SplitHostPort(env["BRAID_LISTEN"])
		require.NoError(t, err)
		assert.Equal(t, "$(POD)."+set.Spec.ServiceName+".$(NAMESPACE).svc.cluster.local:"+grpcPort, env["BRAID_ADVERTISE"])
		assert.Equal(t, "None", objects["Service/"+set.Spec.ServiceName].Spec.ClusterIP)

		replica := d.NewReplica(service, "BRAID_KEY=")
		addresses, listens := map[string]string{"grpc": replica.Addr}, map[string]string{}
		for _, p := range c.Ports {
			if p.Name != "grpc" {
				addresses[p.Name] = stack.Loopback(harness.FreePort(t))
			}
			listens[fmt.Sprint("0.0.0.0:", p.Number)] = addresses[p.Name]
		}
		env["KAFKA_BROKERS"], env["BRAID_ADVERTISE"] = d.Servers.KafkaBrokers, replica.Addr
		for name, value := range env {
			assert.Contains(t, settings, "`"+strings.TrimSuffix(name, "_FILE")+"`")
			if strings.HasSuffix(name, "_LISTEN") {
				require.Contains(t, listens, value, name)
				value = listens[value]
			} else if strings.HasPrefix(value, "/") {
				value = root + value
				_, err := os.Stat(value)
				require.NoError(t, err, "%s is on no volume", name)
			}
			replica.SetEnv(name + "=" + value)
		}
		replica.Start()

		require.Equal(t, []probe{c.Liveness, c.Liveness}, []probe{c.Startup, c.Readiness})
		command := c.Liveness.Exec.Command
		assert.Contains(t, dockerfile, fmt.Sprintf("ENTRYPOINT [%q]", command[0]))
		health := replica.Run(nil, command[1:]...)
		assert.Zero(t, health.Code, health.Output())
		delete(addresses, "grpc")
		for name, address := range addresses {
			status, _, err := harness.Get("http://"+address+"/metrics", "")
			require.NoError(t, err, "port %s of %s", name, service)
			assert.Contains(t, []int{http.StatusUnauthorized, http.StatusNotFound}, status, "port %s of %s", name, service)
		}
		_, scrape, err := harness.Get("http://"+addresses["metrics"]+"/metrics", token)
		require.NoError(t, err)
		assert.Contains(t, scrape, fmt.Sprintf("service_name=%q", service))
		replica.Kill()
	}
}
