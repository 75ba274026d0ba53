package kfkahttp

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
)

// bodyGrowth is the factor by which the buffer of a body grows as the body arrives.
const bodyGrowth = 4

// upload reads a body under a deadline that moves with the client's progress.
type upload struct {
	body       io.Reader
	controller *http.ResponseController
	timeout    time.Duration
	received   atomic.Int64
}

// receive returns the body of a publish, which held then covers.
func (h *Handler) receive(w http.ResponseWriter, r *http.Request, held *lease) ([]byte, error) {
	if r.ContentLength > h.maxBody {
		return nil, h.tooLarge()
	}
	u := &upload{body: http.MaxBytesReader(w, r.Body, h.maxBody), controller: http.NewResponseController(w), timeout: h.clientTimeout}
	body, err := io.ReadAll(io.LimitReader(u, allowance+1))
	if err == nil && len(body) > allowance {
		body, err = h.receiveRest(r, u, body, held)
	}
	if err != nil {
		// Otherwise net/http would wait for the rest of the body before it answers.
		u.cutOff()
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
		}
		return nil, h.explainUpload(err)
	}
	u.setDeadline(time.Time{})
	held.shrink(int64(cap(body)))
	return body, nil
}

// receiveRest charges a large body whole, once its start has arrived. If bodies were
// charged piece by piece, many halves could fill the share and none could finish.
func (h *Handler) receiveRest(r *http.Request, u *upload, body []byte, held *lease) (_ []byte, err error) {
	size := r.ContentLength
	if size < int64(len(body)) {
		size = h.maxBody
	}
	*held, err = h.budget.uploads.take(r.Context(), size)
	if err != nil {
		return nil, err
	}
	stop := held.share.watch(u, h.stallTimeout)
	defer stop()
	for {
		if int64(len(body)) > size { // a middleware has unpacked the body, and left its Content-Length
			size = h.maxBody
			if !held.cover(size) {
				return nil, noMemory()
			}
		}
		if len(body) == cap(body) {
			room := min(bodyGrowth*int64(len(body)), size) + 1 // one more byte shows the end
			body = append(make([]byte, 0, room), body...)
		}
		n, err := u.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// Read gives the client the timeout for each writeChunk, however the client divides the chunk.
func (u *upload) Read(p []byte) (int, error) {
	inChunk := int(u.received.Load() % writeChunk)
	if inChunk == 0 {
		u.setDeadline(time.Now().Add(u.timeout))
	}
	n, err := u.body.Read(p[:min(len(p), writeChunk-inChunk)])
	u.received.Add(int64(n))
	return n, err
}

// setDeadline does nothing where deadlines are not supported; the server's own timeouts apply there.
func (u *upload) setDeadline(t time.Time) { _ = u.controller.SetReadDeadline(t) }

func (u *upload) moved() int64 { return u.received.Load() }

func (u *upload) cutOff() { u.setDeadline(time.Now()) }

func (h *Handler) explainUpload(err error) error {
	if refusal, ok := errors.AsType[*answer.Problem](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return h.tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return answer.Refuse(http.StatusRequestTimeout, "the body came too slowly, and nothing was published")
	}
	return badRequest("read the body: %v", err)
}

func (h *Handler) tooLarge() error {
	return answer.Refuse(http.StatusRequestEntityTooLarge, "a publish may have up to %d bytes and %d messages", h.maxBody, maxBatch)
}
