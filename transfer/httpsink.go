package transfer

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
)

const longestRetryAfter = 15 * time.Minute

// HTTPSink POSTs each batch as a JSON array of objects, with an Idempotency-Key.
// It tries again after a timeout, a network error, 408, 429 or 5xx, and waits as
// long as Retry-After says, so the receiver can get a batch twice.
type HTTPSink struct {
	URL    string
	Header http.Header
	// Timeout is for one request, and Tries for one batch; 30 s and 8 if zero.
	Timeout time.Duration
	Tries   int

	schema Schema
	client *http.Client
}

// String leaves out all of the URL that may be a secret.
func (h *HTTPSink) String() string {
	u, err := url.Parse(h.URL)
	if err != nil {
		return "HTTP"
	}
	return "HTTP " + u.Host
}

// Open implements [Sink].
func (h *HTTPSink) Open(_ context.Context, s Schema, start Start) error {
	if u, err := url.Parse(h.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the URL is not of the form https://host/path")
	}
	if h.schema = s; !start.DryRun {
		h.client = &http.Client{
			Timeout: cmp.Or(h.Timeout, 30*time.Second), Transport: http.DefaultTransport.(*http.Transport).Clone(),
			// A redirect can turn the POST into a GET, whose success would mean nothing.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return nil
}

// Write implements [Sink].
func (h *HTTPSink) Write(ctx context.Context, rows []Row) error {
	lines, err := h.schema.jsonLines(rows)
	if err != nil || h.client == nil {
		return err
	}
	body := fmt.Appendf(nil, "[%s]", bytes.ReplaceAll(lines[:len(lines)-1], []byte("\n"), []byte(",\n")))
	backoff := retry.Backoff{Min: 200 * time.Millisecond, Max: 30 * time.Second}
	for try := 1; ; try++ {
		wait, again, err := h.post(ctx, body, rows[0].Number)
		if err == nil {
			return nil
		}
		if !again || try >= cmp.Or(h.Tries, 8) || wait > longestRetryAfter || retry.Sleep(ctx, max(wait, backoff.Delay(try-1))) != nil {
			return fmt.Errorf("the batch from %s, at try %d: %w", h.schema.describe(rows[0]), try, err)
		}
	}
}

func (h *HTTPSink) post(ctx context.Context, body []byte, number int64) (wait time.Duration, again bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return 0, false, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", fmt.Sprintf("%d-%x", number, sha256.Sum256(body)))
	maps.Copy(req.Header, h.Header)
	response, err := h.client.Do(req)
	if err != nil {
		return 0, true, errors.Unwrap(err) // without the URL
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 300)) // only for the error
	status, after := response.StatusCode, response.Header.Get("Retry-After")
	if status/100 == 2 {
		return 0, false, nil
	}
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		wait = time.Until(at)
	}
	return wait, status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout, fmt.Errorf("%s: %q", response.Status, answer)
}

// Close implements [Sink].
func (h *HTTPSink) Close() error {
	if h.client != nil {
		h.client.CloseIdleConnections()
	}
	return nil
}
