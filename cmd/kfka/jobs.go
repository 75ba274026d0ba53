package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/transfer"
)

const (
	maxSpecBytes = 64 << 10
	maxRunning   = 4
	keptJobs     = 100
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
	mux.Handle("POST /v1/transfers", kfkahttp.Admin(api, j.submit))
	mux.Handle("GET /v1/transfers", kfkahttp.Admin(api, j.list))
	mux.Handle("GET /v1/transfers/{id}", kfkahttp.Admin(api, j.one))
	mux.Handle("DELETE /v1/transfers/{id}", kfkahttp.Admin(api, j.one))
}

// resolve replaces names by addresses, and refuses all that could reach anything else.
// That includes a query, since SQL can name files and other databases.
func (j *jobs) resolve(spec *transfer.Spec) (err error) {
	lookUp := func(name *string, isHTTP bool) {
		address, known := j.connections[*name]
		if !known || isHTTP != (strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")) {
			err = errors.Join(err, errors.New("db and http must each name such a --connection of the server"))
		}
		*name = address
	}
	from := &spec.From
	outside := spec.Checkpoint != "" || from.File != "" || from.Query != ""
	if from.DB == "" && from.Table == "" && from.Log == "" {
		from.Log = j.log
	}
	lookUp(&from.DB, false)
	for i := range spec.To {
		to := &spec.To[i]
		if outside = outside || to.File != "" || to.Headers != nil; to.HTTP != "" {
			lookUp(&to.HTTP, true)
			continue
		}
		if to.DB == "" && to.Table == "" && to.Log == "" {
			to.Log = j.log
		}
		lookUp(&to.DB, false)
	}
	if outside {
		return errors.New("a request may not have a file, a checkpoint, a query or headers")
	}
	return err
}

func (j *jobs) submit(r *http.Request) (int, job, error) {
	text, err := io.ReadAll(io.LimitReader(r.Body, maxSpecBytes+1))
	if err != nil || len(text) > maxSpecBytes {
		return http.StatusRequestEntityTooLarge, job{}, fmt.Errorf("a task may have up to %d bytes", maxSpecBytes)
	}
	spec, err := transfer.ParseSpec(text)
	if err == nil {
		err = j.resolve(&spec)
	}
	if err == nil {
		err = spec.Validate()
	}
	if err != nil {
		return http.StatusBadRequest, job{}, err
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	ended := func(each *job) bool { return each.State != "running" }
	if len(slices.DeleteFunc(slices.Clone(j.all), ended)) >= maxRunning {
		return http.StatusTooManyRequests, job{}, fmt.Errorf("%d transfers are running already", maxRunning)
	}
	if oldest := slices.IndexFunc(j.all, ended); len(j.all) >= keptJobs {
		j.all = slices.Delete(j.all, oldest, oldest+1)
	}
	ctx, cancel := context.WithCancel(j.ctx)
	started := &job{ID: strings.ToLower(rand.Text()[:12]), State: "running", cancel: cancel}
	j.all = append(j.all, started)
	j.running.Go(func() { j.run(ctx, started, spec) })
	return http.StatusAccepted, *started, nil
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
	switch this.Report = report; {
	case err == nil:
		this.State = "done"
	case ctx.Err() != nil:
		this.State = "cancelled"
	default:
		this.State, this.Error = "failed", err.Error()
	}
}

func (j *jobs) list(*http.Request) (int, map[string][]job, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	all := []job{}
	for _, each := range j.all {
		all = append(all, *each)
	}
	return http.StatusOK, map[string][]job{"transfers": all}, nil
}

// one returns a job, and for DELETE cancels it.
func (j *jobs) one(r *http.Request) (int, job, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(j.all, func(each *job) bool { return each.ID == r.PathValue("id") })
	if i < 0 {
		return http.StatusNotFound, job{}, errors.New("there is no such transfer")
	}
	if r.Method == http.MethodDelete {
		j.all[i].cancel()
	}
	return http.StatusOK, *j.all[i], nil
}
