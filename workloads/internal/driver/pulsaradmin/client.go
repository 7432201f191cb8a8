package pulsaradmin

import (
	"context"

	"github.com/streamrig/streamrig/internal/access"
)

// REST is a client of Pulsar's admin API, for what a driver does not ask.
type REST struct{ rest *restClient }

// NewREST takes a list of admin URLs with commas, of which any that answers is used.
func NewREST(adminURLs string, a access.Access) *REST {
	return &REST{newRESTClient(adminURLs, a, defaultOutage)}
}

// Do sends a JSON body, which may be empty, and returns that of a successful reply.
func (r *REST) Do(ctx context.Context, method, path, body string) ([]byte, error) {
	return r.rest.do(ctx, method, path, body)
}

// Close ends its idle connections.
func (r *REST) Close() { r.rest.client.CloseIdleConnections() }
