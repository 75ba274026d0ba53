// Package answer is how this module's HTTP routes answer in JSON, and fail.
package answer

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Problem is an error as RFC 9457 sends it.
type Problem struct {
	Title    string    `json:"title"`
	Status   int       `json:"status"`
	Detail   string    `json:"detail"`
	Resume   string    `json:"resume,omitempty"` // the cursor that accepts a loss
	IDs      []string  `json:"ids,omitempty"`    // the IDs under which to retry a publish
	Conflict *Conflict `json:"conflict,omitempty"`
}

// Conflict is a version that has been refused.
type Conflict struct {
	Topic   string `json:"topic"`
	Key     string `json:"key"`
	Version int64  `json:"version"`
	Current *int64 `json:"current,omitempty"` // only for a client that may read the whole key
}

// Refuse returns a problem whose detail is safe to show.
func Refuse(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Detail }

// Send answers with the problem.
func (p *Problem) Send(w http.ResponseWriter) {
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "2")
	}
	send(w, p.Status, "application/problem+json", p)
}

// JSON answers with a value that always has a JSON form.
func JSON[T any](w http.ResponseWriter, status int, body T) {
	send(w, status, "application/json", body)
}

func send[T any](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // an error means that the client has gone
}
