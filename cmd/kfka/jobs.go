package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/transfer"
)

const (
	maxRunning  = 4
	keptJobs    = 100
	jobIDLength = 12
)

// job is a transfer that was submitted over HTTP.
type job struct {
	ID     string          `json:"id"`
	State  string          `json:"state"` // running, done, failed or cancelled
	Report transfer.Report `json:"report"`
	Error  string          `json:"error,omitempty"`

	cancel context.CancelFunc
}

// jobs runs transfers between the connections that the server was started with.
type jobs struct {
	connections map[string]string // by name; "" is the server's own database
	log         string
	ctx         context.Context
	cancel      context.CancelFunc
	running     sync.WaitGroup

	mu  sync.Mutex
	all []*job
}

func newJobs(a *app, named []pair) *jobs {
	j := &jobs{connections: map[string]string{"": a.DB}, log: a.Log}
	for _, c := range named {
		j.connections[c.name] = c.value
	}
	j.ctx, j.cancel = context.WithCancel(a.ctx)
	return j
}

func (j *jobs) stop() {
	j.cancel()
	j.running.Wait()
}

func (j *jobs) mount(mux *http.ServeMux, api *kfkahttp.Handler) {
	for pattern, serve := range map[string]http.HandlerFunc{
		"POST /v1/transfers": j.submit, "GET /v1/transfers": j.list, "GET /v1/transfers/{id}": j.one, "DELETE /v1/transfers/{id}": j.one,
	} {
		mux.Handle(pattern, api.AdminOnly(serve))
	}
}

// resolve replaces names by addresses, and refuses all that could reach anything else.
// That includes a query, since SQL can name files and other databases.
func (j *jobs) resolve(spec *transfer.Spec) (err error) {
	lookUp := func(name *string, isHTTP bool) {
		address, known := j.connections[*name]
		hasHTTPScheme := strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
		if !known || isHTTP != hasHTTPScheme {
			err = errors.Join(err, errors.New("db and http must each name such a --connection of the server"))
		}
		*name = address
	}
	from := &spec.From
	outside := spec.Checkpoint != "" || spec.Rejects != "" || from.File != "" || from.Query != ""
	if from.DB == "" && from.Table == "" && from.Log == "" {
		from.Log = j.log
	}
	lookUp(&from.DB, false)
	for i := range spec.To {
		to := &spec.To[i]
		outside = outside || to.File != "" || to.Headers != nil
		if to.HTTP != "" {
			lookUp(&to.HTTP, true)
			continue
		}
		if to.DB == "" && to.Table == "" && to.Log == "" {
			to.Log = j.log
		}
		lookUp(&to.DB, false)
	}
	if outside {
		return errors.New("a request may not have a file, a checkpoint, rejects, a query or headers")
	}
	return err
}

func (j *jobs) submit(w http.ResponseWriter, r *http.Request) {
	spec, err := transfer.ReadSpec(r.Body)
	if err == nil {
		err = j.resolve(&spec)
	}
	if err == nil {
		err = spec.Validate()
	}
	if err != nil {
		answer.Refuse(http.StatusBadRequest, "%v", err).Send(w)
		return
	}
	if started, ok := j.start(spec); ok {
		answer.JSON(w, http.StatusAccepted, started)
	} else {
		answer.Refuse(http.StatusTooManyRequests, "%d transfers are running already", maxRunning).Send(w)
	}
}

// start reports false if too many jobs are running.
func (j *jobs) start(spec transfer.Spec) (job, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	ended := func(each *job) bool { return each.State != "running" }
	if len(slices.DeleteFunc(slices.Clone(j.all), ended)) >= maxRunning {
		return job{}, false
	}
	if oldest := slices.IndexFunc(j.all, ended); len(j.all) >= keptJobs {
		j.all = slices.Delete(j.all, oldest, oldest+1)
	}
	ctx, cancel := context.WithCancel(j.ctx)
	started := &job{ID: strings.ToLower(rand.Text()[:jobIDLength]), State: "running", cancel: cancel}
	j.all = append(j.all, started)
	j.running.Go(func() { j.run(ctx, started, spec) })
	return *started, true
}

func (j *jobs) run(ctx context.Context, this *job, spec transfer.Spec) {
	defer this.cancel()
	report, err := spec.Run(ctx, func(report transfer.Report) {
		j.mu.Lock()
		defer j.mu.Unlock()
		this.Report = report
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	this.Report = report
	switch {
	case err == nil:
		this.State = "done"
	case ctx.Err() != nil:
		this.State = "cancelled"
	default:
		this.State, this.Error = "failed", err.Error()
	}
}

// snapshot returns copies, so that no slow client holds the lock.
func (j *jobs) snapshot() []job {
	j.mu.Lock()
	defer j.mu.Unlock()
	all := make([]job, len(j.all))
	for i, each := range j.all {
		all[i] = *each
	}
	return all
}

func (j *jobs) list(w http.ResponseWriter, _ *http.Request) {
	answer.JSON(w, http.StatusOK, map[string][]job{"transfers": j.snapshot()})
}

// one answers with a job, and for DELETE cancels it.
func (j *jobs) one(w http.ResponseWriter, r *http.Request) {
	all := j.snapshot()
	i := slices.IndexFunc(all, func(each job) bool { return each.ID == r.PathValue("id") })
	if i < 0 {
		answer.Refuse(http.StatusNotFound, "there is no such transfer").Send(w)
		return
	}
	if r.Method == http.MethodDelete {
		all[i].cancel()
	}
	answer.JSON(w, http.StatusOK, all[i])
}
