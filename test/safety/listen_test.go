package safety

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"braid/pkg/rpc"
	"braid/test/harness"
	"braid/test/stack"
)

func everywhere(address string) string {
	return "0.0.0.0" + address[strings.LastIndexByte(address, ':'):]
}

func TestNothingListensBeyondLoopbackUnguarded(t *testing.T) {
	d := servers(t).Deploy(harness.Only())
	for _, service := range stack.Services {
		r := d.NewReplica(service)
		expect(t, r.Run([]string{"BRAID_LISTEN=" + everywhere(r.Addr)}), 1, "config.exposed", "BRAID_LISTEN", "BRAID_TOKEN")
	}
	control := d.Service(stack.Control)
	expect(t, control.Run([]string{"BRAID_REGISTRY_LISTEN=" + everywhere(d.RegistryURL)}), 1, "config.exposed", "BRAID_REGISTRY_LISTEN")
	expect(t, control.Run([]string{"BRAID_CONSOLE_LISTEN=" + everywhere(d.ConsoleURL)}), 1, "config.exposed", "BRAID_CONSOLE_LISTEN")
	expect(t, control.Run([]string{"BRAID_METRICS_LISTEN=" + everywhere(stack.Loopback(harness.FreePort(t)))}), 1, "config.exposed", "BRAID_METRICS_LISTEN")
	for code, settings := range map[string][]string{
		// A certificate of its own says nothing about who calls.
		"config.exposed": {"BRAID_LISTEN=" + strings.TrimPrefix(control.Addr, "127.0.0.1"), "BRAID_TLS_CERT=" + authority.Identity, "BRAID_TLS_KEY=" + authority.Identity},
		"config.token":   {"BRAID_TOKEN=line\n"},
		// These two would otherwise leave a connection plain that the user believes encrypted.
		"config.tls":   {"BRAID_TLS_CA=" + authority.CA},
		"config.kafka": {"BRAID_KAFKA_SSL_CA_LOCATION=" + authority.CA},
	} {
		expect(t, control.Run(settings), 1, code)
	}
}

func TestEveryCallButHealthNeedsTheToken(t *testing.T) {
	d := servers(t).Deploy(harness.Only(), harness.Env("BRAID_TOKEN=sesame"))
	var methods []string
	protoregistry.GlobalFiles.RangeFilesByPackage("braid.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods = append(methods, fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	methods = append(methods, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
	guarded := map[string]bool{}
	for _, service := range stack.Basic {
		r := d.NewReplica(service)
		r.SetEnv("BRAID_LISTEN="+everywhere(r.Addr), "BRAID_ADVERTISE="+r.Addr, "BRAID_REGISTRY_LISTEN="+everywhere(d.RegistryURL))
		r.Start() // which asks for its health with no token
		for _, token := range []string{"", "sesam"} {
			conn, err := rpc.Security{Token: token}.Dial(r.Addr)
			require.NoError(t, err)
			for _, method := range methods {
				stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, method)
				require.NoError(t, err)
				_ = stream.SendMsg(&emptypb.Empty{}) // a refusal comes with the answer
				if code := status.Code(stream.RecvMsg(&emptypb.Empty{})); code != codes.Unimplemented {
					guarded[method] = assert.Equal(t, codes.Unauthenticated, code, "%s of %s", method, service)
				}
			}
			conn.Close()
		}
	}
	assert.Len(t, guarded, len(methods), "some calls were served by no service")
	for header, want := range map[string]int{"": 401, "Bearer sesam": 401, "Bearer sesame": 200, "bearer sesame": 200} {
		assert.Equal(t, want, request(t, "GET", d.RegistryURL+"/subjects", "Authorization", header, "Host", "control:8081"), header)
	}
}

// request returns the status of a request with a schema for its body, and headers from pairs of name and value.
func request(t *testing.T, method, address string, headers ...string) int {
	r, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(`{"schema": "\"int\""}`))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	response.Body.Close()
	return response.StatusCode
}

func TestWebPagesCannotUseALoopbackRegistry(t *testing.T) {
	d := servers(t).Deploy(harness.Only(stack.Control))
	subjects, versions := d.RegistryURL+"/subjects", d.RegistryURL+"/subjects/s/versions"
	for _, unasked := range []string{"", "text/plain", "text/plain; x=json", "application/x-www-form-urlencoded", "multipart/form-data"} {
		assert.Equal(t, 415, request(t, "POST", versions, "Content-Type", unasked), unasked)
	}
	assert.Equal(t, 403, request(t, "POST", versions, "Content-Type", "application/json", "Origin", "https://page.example"))
	assert.Equal(t, 403, request(t, "DELETE", subjects+"/s", "Sec-Fetch-Site", "cross-site"))
	assert.Equal(t, 405, request(t, "OPTIONS", versions, "Origin", "https://page.example"))
	for host, want := range map[string]int{"page.example:8081": 403, "localhost.page.example": 403, "localhost:8081": 200, "[::1]:8081": 200} {
		assert.Equal(t, want, request(t, "GET", subjects, "Host", host), host)
	}
	assert.Equal(t, 404, request(t, "GET", versions))
	assert.Equal(t, 200, request(t, "POST", versions, "Content-Type", "application/json"))

	expect(t, braid(t, d, []string{"BRAID_TLS_CA=" + authority.CA}, "status"), 3, "does not use TLS")
}

func identity(a stack.Authority) []string {
	return []string{"BRAID_TLS_CERT=" + a.Identity, "BRAID_TLS_KEY=" + a.Identity}
}

func TestTLS(t *testing.T) {
	for _, mutual := range []bool{false, true} {
		t.Run(fmt.Sprint("mutual=", mutual), func(t *testing.T) {
			d := servers(t).Deploy(harness.Only())
			trust, distrust := "BRAID_TLS_CA="+authority.CA, "BRAID_TLS_CA="+stranger.CA
			control := d.NewReplica(stack.Control, append(identity(authority), trust)...)
			if mutual {
				control.SetEnv("BRAID_TLS_CLIENT_CA="+authority.CA, "BRAID_ADVERTISE="+control.Addr,
					"BRAID_LISTEN="+everywhere(control.Addr), "BRAID_REGISTRY_LISTEN="+everywhere(d.RegistryURL))
			}
			metrics := stack.Loopback(harness.FreePort(t))
			control.SetEnv("BRAID_METRICS_LISTEN=" + metrics)
			d.StartWithTLS(control)

			expect(t, control.Run([]string{distrust}, "health"), 1, "unknown authority", "BRAID_TLS_CA")
			expect(t, braid(t, d, append(identity(authority), trust), "status"), 0, "no pipelines")
			expect(t, braid(t, d, append(identity(authority), distrust), "status"), 3, "unknown authority", "BRAID_TLS_CA")
			expect(t, braid(t, d, nil, "status"), 3, "BRAID_TLS_CA")
			assert.NoError(t, listSubjects(t, d, authority.CA, authority.Identity))
			assert.ErrorContains(t, listSubjects(t, d, stranger.CA, authority.Identity), "unknown authority")
			assert.Equal(t, 400, request(t, "GET", d.RegistryURL+"/subjects"))
			assert.NoError(t, getWithTLS(t, "https://"+metrics+"/metrics", authority.CA, authority.Identity))
			assert.Equal(t, mutual, getWithTLS(t, "https://"+metrics+"/metrics", authority.CA) != nil)
			if !mutual {
				expect(t, braid(t, d, []string{trust}, "status"), 0)
				assert.NoError(t, listSubjects(t, d, authority.CA))
				return
			}
			expect(t, braid(t, d, []string{trust}, "status"), 3, "BRAID_TLS_CERT")
			expect(t, braid(t, d, append(identity(stranger), trust), "status"), 3, "BRAID_TLS_CERT")
			assert.Error(t, listSubjects(t, d, authority.CA))
			assert.Error(t, listSubjects(t, d, authority.CA, stranger.Identity))
		})
	}
}

func clientTLS(t *testing.T, ca string, identities ...string) *tls.Config {
	pem, err := os.ReadFile(ca)
	require.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(pem)
	for _, file := range identities {
		certificate, err := tls.LoadX509KeyPair(file, file)
		require.NoError(t, err)
		config.Certificates = append(config.Certificates, certificate)
	}
	return config
}

func listSubjects(t *testing.T, d *harness.Deployment, ca string, identities ...string) error {
	return getWithTLS(t, strings.Replace(d.RegistryURL, "http:", "https:", 1)+"/subjects", ca, identities...)
}

func getWithTLS(t *testing.T, address, ca string, identities ...string) error {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS(t, ca, identities...), DisableKeepAlives: true}}
	response, err := client.Get(address)
	if err != nil {
		return err
	}
	assert.Equal(t, 200, response.StatusCode)
	return response.Body.Close()
}
