package profiling

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// Route is where a server mounts [Serve].
const Route = "/streamrig/v1/profile"

const (
	maxSetBytes    = 64 << 20
	maxReasonBytes = 300
)

// Serve profiles this process for as long as the request's body stays open, and
// answers with the Set as JSON. The client need not know the window's length
// beforehand, and one that dies leaves no profiler running.
func Serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close") // or a refusal would wait for the body's end
	window, err := Start()
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body) // However the body ends, the window is over.
	set, err := window.Stop()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(set) // It fails only when the client has gone.
}

// Fetch profiles the server at adminURL from now until end is closed.
func Fetch(ctx context.Context, client *http.Client, adminURL string, end <-chan struct{}) (Set, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, adminURL+Route, openUntil{end, ctx.Done()})
	if err != nil {
		return nil, err
	}
	request.ContentLength = -1
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes)) // the status may be all there is
		return nil, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(reason))
	}
	var set Set
	if err := json.NewDecoder(io.LimitReader(response.Body, maxSetBytes)).Decode(&set); err != nil {
		return nil, fmt.Errorf("read the profiles: %w", err)
	}
	return set, nil
}

// openUntil is an empty body that ends when either channel is closed.
type openUntil struct{ end, cancelled <-chan struct{} }

func (b openUntil) Read([]byte) (int, error) {
	select {
	case <-b.end:
		return 0, io.EOF
	case <-b.cancelled:
		return 0, context.Canceled
	}
}
