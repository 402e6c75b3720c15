package harness

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"braid/test/stack"
)

// OperationsTool returns the path of "prometheus", "kustomize" or "kubernetes-validate".
func OperationsTool(t testing.TB, name string) string {
	t.Helper()
	tools, err := stack.OperationsTools()
	must(t, err)
	return filepath.Join(tools, "bin", name)
}

// Get fetches a URL with a bearer token, which may be empty.
func Get(url, token string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}
