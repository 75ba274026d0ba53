package kfkahttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// Grant is what one request may do. The zero value allows nothing.
type Grant struct {
	// Read is the messages that the request may see; its own filter can only narrow that.
	Read *predicate.Predicate
	// Publish is what each message that it publishes, schedules or cancels must match.
	Publish *predicate.Predicate
	// Subject names the publisher, such as a user. Unless Publish allows everything,
	// the IDs that it gives are stored with a prefix of its own. Without a Subject,
	// grants with the same Publish count as one publisher.
	Subject string
	// Erase is the messages that it may erase; its own filter narrows that.
	Erase *predicate.Predicate
	// Admin lets it see figures of the whole log, its retention and its consumers.
	Admin bool
	// Operate lets it change the log's retention, and create, steer and delete consumers.
	Operate bool
	// Consumers are the names of the consumers that it may work for. It then sees all of their messages, whatever Read says.
	Consumers []string
	// Expires, unless zero, is when the grant ends, and with it any stream.
	Expires time.Time
}

// Authorizer says what a request may do. An error is answered with 401, or as a
// passing failure if it wraps kfka.ErrUnavailable. Its text is never sent.
type Authorizer func(*http.Request) (Grant, error)

// AllowAll is the [Authorizer] that lets everyone do everything.
func AllowAll(*http.Request) (Grant, error) {
	return Grant{Read: new(predicate.All()), Publish: new(predicate.All()), Erase: new(predicate.All()), Admin: true, Operate: true}, nil
}

// grant returns the request's grant if it passes the test.
func (h *Handler) grant(r *http.Request, action string, allowed func(Grant) bool) (Grant, error) {
	g, err := h.authorize(r)
	switch {
	case errors.Is(err, kfka.ErrUnavailable):
		return g, err
	case err != nil || !g.Expires.IsZero() && time.Now().After(g.Expires):
		return g, answer.Refuse(http.StatusUnauthorized, "the credentials are missing, wrong or out of date")
	case !allowed(g):
		return g, answer.Refuse(http.StatusForbidden, "you may not %s", action)
	}
	for _, p := range []*predicate.Predicate{g.Read, g.Publish, g.Erase} {
		if p != nil && p.Err() != nil { // the server's mistake, and perhaps its secret
			return g, errors.New("the grant holds an " + p.Err().Error())
		}
	}
	return g, nil
}

func matches(p predicate.Predicate, msg kfka.Message) bool {
	property := func(name string) (string, bool) {
		value, ok := msg.Properties[name]
		return value, ok
	}
	return p.Matches(predicate.Fields{Topic: msg.Topic, Key: msg.Key, Type: msg.Type, Property: property})
}

// seesKey reports whether the grant lets its holder read every message of the key, and so learn its version.
func (g Grant) seesKey(topic, key string) bool { return g.Read != nil && g.Read.Covers(topic, key) }

func (g Grant) readsAll() bool { return g.Read != nil && g.Read.MatchesAll() }

func (g Grant) worksFor(consumer string) bool {
	return slices.Contains(g.Consumers, consumer) || g.Operate && g.readsAll()
}

// inspects is asked where the answer shows a consumer's messages, or their keys and errors.
func (g Grant) inspects(consumer string) bool { return g.worksFor(consumer) || g.Admin && g.readsAll() }

func (g Grant) operates(string) bool { return g.Operate }

func mayRead(g Grant) bool { return g.Read != nil }

func mayPublish(g Grant) bool { return g.Publish != nil }

func mayAdminister(g Grant) bool { return g.Admin }

// grantSummary leaves the filters out, which may be the server's secret.
type grantSummary struct {
	Read      bool      `json:"read"`
	ReadAll   bool      `json:"read_all"`
	Publish   bool      `json:"publish"`
	Erase     bool      `json:"erase"`
	Admin     bool      `json:"admin"`
	Operate   bool      `json:"operate"`
	Consumers []string  `json:"consumers"`
	Expires   time.Time `json:"expires,omitzero"`
}

func (h *Handler) describeGrant(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "", func(Grant) bool { return true })
	if err != nil {
		return err
	}
	if _, err := parseQuery(r.URL.RawQuery, nil); err != nil {
		return err
	}
	answer.JSON(w, http.StatusOK, grantSummary{
		Read: mayRead(g), ReadAll: g.readsAll(), Publish: mayPublish(g), Erase: g.Erase != nil, Admin: g.Admin, Operate: g.Operate,
		Consumers: append([]string{}, g.Consumers...), Expires: g.Expires,
	})
	return nil
}

func checkOrigins(origins []string) error {
	for _, origin := range origins {
		u, err := url.Parse(origin)
		isSchemeAndHost := err == nil && u.Host != "" && origin == u.Scheme+"://"+u.Host
		if !isSchemeAndHost || strings.Contains(origin, "*") {
			return fmt.Errorf("the origin %q is not of the form https://app.example.com", origin)
		}
	}
	return nil
}

// admit refuses a request that a page of another origin has made. Browsers send
// cookies with such requests, and apply no rule of their own to WebSockets or to forms.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request) error {
	origin := r.Header.Get("Origin")
	if len(h.origins) > 0 {
		w.Header().Add("Vary", "Origin")
	}
	if slices.ContainsFunc(h.origins, func(listed string) bool { return strings.EqualFold(listed, origin) }) {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		return nil
	}
	_, host, _ := strings.Cut(origin, "://")
	onlyReads := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch site := r.Header.Get("Sec-Fetch-Site"); {
	case site == "same-origin", origin == "" && onlyReads:
		return nil
	case site == "" && (origin == "" || strings.EqualFold(host, r.Host)):
		return nil
	}
	return answer.Refuse(http.StatusForbidden, "requests from the origin %q are not allowed", origin)
}
