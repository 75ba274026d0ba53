package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/app/serve"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
)

// readinessTimeout is how long the database has to answer a request for /readyz.
const readinessTimeout = 2 * time.Second

//nolint:lll // a tag cannot be split
type serveCmd struct {
	Listen       string         `env:"KFKA_LISTEN" default:"127.0.0.1:8080" placeholder:"ADDR" help:"Where to listen; beyond loopback only with a JWT key. Default: 127.0.0.1:8080."`
	Key          keyFlags       `embed:""`
	JWTAudience  string         `name:"jwt-audience" default:"kfka" placeholder:"NAME" help:"The name that a token's aud must hold, if it has one. Default: kfka."`
	TLSCert      string         `name:"tls-cert" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this certificate."`
	TLSKey       string         `name:"tls-key" and:"tls" placeholder:"FILE" help:"The certificate's key."`
	Origin       []string       `placeholder:"URL" help:"Let pages from this origin use the API. Can be repeated."`
	Heartbeat    duration       `default:"15s" help:"How often a quiet stream sends something."`
	MaxStreams   int            `default:"20000" help:"The most open streams."`
	MemoryBudget byteSize       `env:"KFKA_MEMORY_BUDGET" default:"256MiB" placeholder:"SIZE" help:"The memory that all requests may hold together. Default: 256MiB."`
	Index        []string       `sep:"none" placeholder:"PROPERTY" help:"Index this property. Can be repeated."`
	NoMigrations bool           `help:"Create and alter no table."`
	Connection   []pair         `env:"KFKA_CONNECTION" sep:"none" placeholder:"NAME=URL" help:"A database or an HTTP endpoint that transfers may use. Can be repeated."`
	Retention    retentionFlags `embed:""`
}

func (c *serveCmd) Run(a *app) error {
	key, err := c.Key.key()
	if err != nil {
		return err
	}
	if key == nil && !serve.IsLoopback(c.Listen) {
		return usage{fmt.Errorf("%s is not a loopback address, so it needs a JWT key: %s", c.Listen, howToGiveKey)}
	}
	policy, err := c.Retention.policy()
	if err != nil {
		return err
	}
	listener, scheme, err := c.listen(a.ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	hooks, metrics, err := newMetrics(a.Log)
	if err != nil {
		return err
	}
	how := access{store: []dburl.Option{dburl.WithIndexedProperties(c.Index...)}}
	if c.Retention.hasLimit() {
		how.manager = append(how.manager, kfka.WithRetention(policy))
	}
	if c.NoMigrations {
		how.store = append(how.store, dburl.WithoutMigrations())
	}
	return a.withManager(how, func(m *kfka.Manager) error {
		db, dialect, err := dburl.OpenDB(a.DB)
		if err != nil {
			return err
		}
		defer db.Close()
		authorize, guard := kfkahttp.Authorizer(kfkahttp.AllowAll), serve.LoopbackOnly
		if key != nil {
			authorize, guard = authorizeByToken(key, c.JWTAudience), func(h http.Handler) http.Handler { return h }
		}
		api, err := kfkahttp.NewHandler(m, authorize,
			kfkahttp.WithOrigins(c.Origin...), kfkahttp.WithHeartbeat(time.Duration(c.Heartbeat)),
			kfkahttp.WithMaxStreams(c.MaxStreams), kfkahttp.WithMemoryBudget(int64(c.MemoryBudget)),
			kfkahttp.WithDatabaseChecks(db, dialect, a.Log))
		if err != nil {
			return usage{err}
		}
		mux := http.NewServeMux()
		mux.Handle("/v1/", api)
		jobs := newJobs(a, c.Connection)
		defer jobs.stop()
		if len(c.Connection) > 0 { // a task can read and write everything, which an administrator otherwise may not
			jobs.mount(mux, api)
		}
		mux.Handle("/", kfkahttp.Console())
		mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
		mux.Handle("GET /metrics", api.AdminOnly(metrics))
		mux.Handle("GET /readyz", readiness(m))
		fmt.Fprintf(a.info, "serving on %s://%s/\n", scheme, listener.Addr())
		return serve.Run(a.ctx, listener, guard(mux), api.Shutdown)
	}, kfka.WithHooks(hooks))
}

func (c *serveCmd) listen(ctx context.Context) (listener net.Listener, scheme string, err error) {
	config := &tls.Config{NextProtos: []string{"h2", "http/1.1"}, Certificates: make([]tls.Certificate, 1)}
	if c.TLSCert != "" {
		config.Certificates[0], err = tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, "", usage{fmt.Errorf("load the certificate: %w", err)}
		}
	}
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil || c.TLSCert == "" {
		return listener, "http", err
	}
	return tls.NewListener(listener, config), "https", nil
}

func readiness(m *kfka.Manager) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
		defer cancel()
		if _, err := m.Store().State(ctx); err != nil {
			http.Error(w, "the database cannot be reached", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
