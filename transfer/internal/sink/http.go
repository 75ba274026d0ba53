package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

const (
	defaultTimeout    = 30 * time.Second
	defaultTries      = 8
	longestRetryAfter = 15 * time.Minute
	// quotedAnswerBytes is how much of a response's body an error shows.
	quotedAnswerBytes = 300
)

// HTTP POSTs each batch as a JSON array of objects, with an Idempotency-Key.
// It tries again after a timeout, a network error, 408, 429 or 5xx, and waits as
// long as Retry-After says, so the receiver can get a batch twice.
type HTTP struct {
	URL    string
	Header http.Header
	// Timeout is for one request, and Tries for one batch; 30 s and 8 if zero.
	Timeout time.Duration
	Tries   int

	schema data.Schema
	client *http.Client
}

// String leaves out all of the URL that may be a secret.
func (h *HTTP) String() string {
	u, err := url.Parse(h.URL)
	if err != nil {
		return "HTTP"
	}
	return "HTTP " + u.Host
}

// Open implements [data.Sink].
func (h *HTTP) Open(_ context.Context, s data.Schema, start data.Start) error {
	if u, err := url.Parse(h.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the URL is not of the form https://host/path")
	}
	h.schema, h.client = s, nil
	if !start.DryRun {
		h.client = &http.Client{
			Timeout: cmp.Or(h.Timeout, defaultTimeout), Transport: http.DefaultTransport.(*http.Transport).Clone(),
			// A redirect can turn the POST into a GET, whose success would mean nothing.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return nil
}

// Write implements [data.Sink].
func (h *HTTP) Write(ctx context.Context, rows []data.Row) error {
	return write(ctx, h, h.schema, rows)
}

func (h *HTTP) prepare(rows []data.Row, policy AtBadRow) Job {
	lines := jsonLines(h.schema, rows, policy)
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		return lines.storeInTurn(ctx, turn, func(all []item[[]byte]) error { return h.send(ctx, all) }, noRowFault)
	}
}

func (*HTTP) passesOverRepeats(context.Context) (bool, error) { return false, nil }

func (*HTTP) comparer(context.Context) (Comparer, error) { return nil, errNoReadingBack }

func (h *HTTP) send(ctx context.Context, lines []item[[]byte]) error {
	if h.client == nil { // in a dry run
		return nil
	}
	body := fmt.Appendf(nil, "[%s]", bytes.Join(formsOf(lines), []byte(",\n")))
	first := *lines[0].row
	// The key is the same in a run that has been resumed. Only rows without a key can make two batches alike.
	place := first.Number
	if len(h.schema.Key) > 0 {
		place = 0
	}
	key := fmt.Sprintf("%d-%x", place, sha256.Sum256(body))
	backoff := retry.Backoff{Min: 200 * time.Millisecond, Max: 30 * time.Second}
	for try := 1; ; try++ {
		wait, mayPass, err := h.post(ctx, body, key)
		if err == nil {
			return nil
		}
		givesUp := !mayPass || try >= cmp.Or(h.Tries, defaultTries) || wait > longestRetryAfter
		if givesUp || retry.Sleep(ctx, max(wait, backoff.Delay(try-1))) != nil {
			return fmt.Errorf("the batch from %s, at try %d: %w", data.Describe(h.schema, first), try, err)
		}
	}
}

func (h *HTTP) post(ctx context.Context, body []byte, key string) (wait time.Duration, mayPass bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return 0, false, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", key)
	maps.Copy(req.Header, h.Header)
	response, err := h.client.Do(req)
	if err != nil {
		return 0, true, errors.Unwrap(err) // without the URL
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, quotedAnswerBytes)) // only for the error
	status, after := response.StatusCode, response.Header.Get("Retry-After")
	if status >= http.StatusOK && status < http.StatusMultipleChoices {
		return 0, false, nil
	}
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		wait = time.Until(at)
	}
	mayPass = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	return wait, mayPass, fmt.Errorf("%s: %q", response.Status, answer)
}

// Close implements [data.Sink].
func (h *HTTP) Close() error {
	if h.client != nil {
		h.client.CloseIdleConnections()
	}
	return nil
}
