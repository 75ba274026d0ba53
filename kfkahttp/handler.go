// Package kfkahttp serves a log to browsers and scripts: publishing, history,
// server-sent events and WebSocket. It keeps no state about a client, so any
// replica can answer any request.
package kfkahttp

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/doctor"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// Limits on a request.
const (
	maxQueryBytes   = 16 << 10
	maxFilterValues = 200
	maxRewind       = 10_000
	maxLimit        = 1000   // messages in a page
	maxBatch        = 10_000 // messages in one publish

	defaultLimit      = 100 // messages in a page
	defaultMaxBody    = 16 << 20
	defaultMaxStreams = 20_000
)

// The defaults of a Handler's durations.
const (
	defaultHeartbeat     = 15 * time.Second
	defaultMemoryWait    = 5 * time.Second
	defaultClientTimeout = 30 * time.Second
	defaultStallTimeout  = 2 * time.Second
)

//go:embed openapi.yaml
var openAPI []byte

//go:embed client.js
var clientScript []byte

// Handler is an http.Handler. It looks only at the part of the path from the last
// "/v1/" on, so it can be mounted under any prefix without http.StripPrefix.
type Handler struct {
	m         *kfka.Manager
	authorize Authorizer
	routes    map[string]map[string]endpoint // by path and method
	frames    frames
	streams   streams
	queues    queues
	budget    budget

	database      doctor.Database // its DB is nil unless it is to be checked
	origins       []string
	maxBody       int64
	heartbeat     time.Duration
	memory        int64
	memoryWait    time.Duration // how long a request waits for room in the budget
	clientTimeout time.Duration // how long a client has to send or take each writeChunk
	stallTimeout  time.Duration // the same, while other requests wait for the memory that the client holds
}

// endpoint answers a request, or returns what to answer instead.
type endpoint func(http.ResponseWriter, *http.Request) error

// Option configures a [Handler].
type Option func(*Handler)

// WithOrigins lets pages from these origins, such as "https://app.example.com",
// use the API with their cookies. By default only the API's own origin may.
func WithOrigins(origins ...string) Option {
	return func(h *Handler) { h.origins = append(h.origins, origins...) }
}

// WithMaxBody limits the size of a publish. The default is 16 MiB.
func WithMaxBody(bytes int64) Option { return func(h *Handler) { h.maxBody = bytes } }

// WithMemoryBudget limits the memory that all requests hold together, besides 64 KiB
// each. Beyond it pages get shorter, and large requests wait for up to 5 seconds and
// then get 503. The default is 256 MiB, and the least is 1 MiB.
func WithMemoryBudget(bytes int64) Option { return func(h *Handler) { h.memory = bytes } }

// WithMaxStreams limits the open streams. The default is 20,000.
func WithMaxStreams(n int) Option { return func(h *Handler) { h.streams.limit = n } }

// WithHeartbeat sets how often a quiet stream sends something: every 15 seconds
// by default. It must be shorter than any proxy's idle timeout.
func WithHeartbeat(d time.Duration) Option { return func(h *Handler) { h.heartbeat = d } }

// WithDatabaseChecks adds the database's settings and the tables of the named log, which may be "",
// to what /v1/doctor and the console check. db is an ordinary pool, such as your service's own.
func WithDatabaseChecks(db *sql.DB, dialect migrations.Dialect, log string) Option {
	return func(h *Handler) { h.database = doctor.Database{DB: db, Dialect: dialect, Log: log} }
}

// NewHandler returns the API for m. authorize is called for every request; pass
// [AllowAll] if everyone may do everything.
func NewHandler(m *kfka.Manager, authorize Authorizer, opts ...Option) (*Handler, error) {
	h := &Handler{
		m: m, authorize: authorize, maxBody: defaultMaxBody, heartbeat: defaultHeartbeat,
		memory: defaultMemory, memoryWait: defaultMemoryWait, clientTimeout: defaultClientTimeout, stallTimeout: defaultStallTimeout,
	}
	h.streams.limit = defaultMaxStreams
	for _, opt := range opts {
		opt(h)
	}
	switch {
	case m == nil:
		return nil, errors.New("kfkahttp: the Manager is nil")
	case authorize == nil:
		return nil, errors.New("kfkahttp: authorize is nil; pass AllowAll to let everyone do everything")
	case h.maxBody < 1 || h.streams.limit < 1 || h.heartbeat <= 0:
		return nil, errors.New("kfkahttp: the body size, the number of streams and the heartbeat must be above 0")
	case h.memory < leastMemory:
		return nil, fmt.Errorf("kfkahttp: the memory budget is %d bytes, and must be at least 1 MiB", h.memory)
	}
	h.budget = newBudget(h.memory, h.memoryWait)
	if err := checkOrigins(h.origins); err != nil {
		return nil, fmt.Errorf("kfkahttp: %w", err)
	}
	h.routes = map[string]map[string]endpoint{
		"/v1/messages":     {http.MethodGet: h.page, http.MethodPost: h.publish},
		"/v1/message":      {http.MethodGet: h.message},
		"/v1/topics":       {http.MethodGet: h.topics},
		"/v1/rejected":     {http.MethodGet: h.rejected, http.MethodDelete: h.discardRejected},
		"/v1/version":      {http.MethodGet: h.version},
		"/v1/scheduled":    {http.MethodGet: h.scheduled, http.MethodPost: h.schedule, http.MethodDelete: h.cancel},
		"/v1/erase":        {http.MethodPost: h.erase},
		"/v1/retention":    {http.MethodGet: h.forAdmins(h.retention), http.MethodPut: h.setRetention},
		"/v1/stream":       {http.MethodGet: h.serveSSE},
		"/v1/ws":           {http.MethodGet: h.serveWebSocket},
		"/v1/stats":        {http.MethodGet: h.forAdmins(h.stats)},
		"/v1/consumers":    {http.MethodGet: h.forAdmins(h.consumers)},
		"/v1/rate":         {http.MethodGet: h.rate},
		"/v1/doctor":       {http.MethodGet: h.forAdmins(h.doctor)},
		"/v1/grant":        {http.MethodGet: h.describeGrant},
		"/v1/client.js":    {http.MethodGet: static("text/javascript; charset=utf-8", clientScript)},
		"/v1/openapi.yaml": {http.MethodGet: static("application/yaml", openAPI)},
	}
	maps.Copy(h.routes, h.consumerRoutes())
	for _, methods := range h.routes {
		if get := methods[http.MethodGet]; get != nil {
			methods[http.MethodHead] = get // net/http leaves the body out
		}
	}
	return h, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.guarded(h.route)(w, r) }

func (h *Handler) guarded(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		err := h.admit(w, r)
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			h.newOutput(w).setDeadline(time.Now().Add(h.clientTimeout), true)
			h.explain(r, err).Send(w)
		}
	}
}

func (h *Handler) route(w http.ResponseWriter, r *http.Request) error {
	methods := h.routes[r.URL.Path[max(strings.LastIndex(r.URL.Path, "/v1/"), 0):]]
	if methods == nil {
		return answer.Refuse(http.StatusNotFound, "there is no such route")
	}
	if serve := methods[r.Method]; serve != nil {
		return serve(w, r)
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
	w.Header().Set("Allow", allowed)
	if r.Method != http.MethodOptions {
		return answer.Refuse(http.StatusMethodNotAllowed, "this route takes %s", allowed)
	}
	w.Header().Set("Access-Control-Allow-Methods", allowed)
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID")
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func static(contentType string, content []byte) endpoint {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content) // an error means that the client has gone
		return nil
	}
}

// Shutdown ends every stream so that its client reconnects elsewhere, refuses new
// ones, and waits for them until ctx ends. An http.Server's own Shutdown ends its
// streams too, but does not wait for WebSockets. It also hands the consumers that
// remote workers fetch from over to other replicas.
func (h *Handler) Shutdown(ctx context.Context) error {
	return errors.Join(h.streams.shutdown(ctx), h.queues.close(ctx))
}
