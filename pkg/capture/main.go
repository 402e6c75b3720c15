package capture

import (
	"context"

	"braid/pkg/service"
)

// Main runs a capture service and exits. Its name is "capture-" and the kind of source.
func Main(name, port string, driver Driver) {
	service.Main(name, port, func(context.Context, *service.Service) (service.Work, error) {
		_ = driver
		return func(ctx context.Context) error { <-ctx.Done(); return nil }, nil
	})
}
