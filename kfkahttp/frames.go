package kfkahttp

import (
	"sync"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

const framesBytes = 16 << 20

// frames holds recent messages as JSON, so that a broadcast encodes each only once.
type frames struct {
	mu    sync.RWMutex
	bySeq map[int64]*frame
	order []*frame
	bytes int64
}

type frame struct {
	header kfka.Message // tells it from another with the same Seq, after a restore
	anchor uint32
	once   sync.Once
	json   []byte
	err    error
	size   int64 // as counted in frames.bytes, and in the budget

	mu   sync.Mutex
	pins int // the number of streams that hold it beyond their own lease
}

// pin charges the frame to the share, once for all streams, unless that needs a wait.
func (f *frame) pin(s *share) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pins == 0 && !s.free.TryAcquire(min(f.size, s.size)) {
		return false
	}
	f.pins++
	return true
}

func (f *frame) unpin(s *share) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pins--
	if f.pins == 0 {
		s.free.Release(min(f.size, s.size))
	}
}

func (f *frame) is(header kfka.Message) bool {
	return f != nil && f.header.ID == header.ID && f.header.Time.Equal(header.Time)
}

func (fs *frames) get(logID string, batch kfka.Batch, i int) *frame {
	header := batch.Header(i)
	fs.mu.RLock()
	f := fs.bySeq[header.Seq]
	fs.mu.RUnlock()
	if !f.is(header) {
		f = fs.add(logID, header)
	}
	f.once.Do(func() {
		var msg kfka.Message
		msg, f.err = batch.Message(i)
		if f.err == nil {
			f.json = wire.Append(make([]byte, 0, len(msg.Payload)*9/8+256), msg)
		}
		fs.count(f)
	})
	return f
}

func (fs *frames) add(logID string, header kfka.Message) *frame {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.bySeq == nil {
		fs.bySeq = map[int64]*frame{}
	}
	if !fs.bySeq[header.Seq].is(header) {
		fs.bySeq[header.Seq] = &frame{header: header, anchor: anchor(logID, header.ID)}
	}
	return fs.bySeq[header.Seq]
}

func (fs *frames) count(f *frame) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.size = int64(cap(f.json)) + 512
	fs.order = append(fs.order, f)
	fs.bytes += f.size
	for fs.bytes > framesBytes && len(fs.order) > 1 {
		oldest := fs.order[0]
		if fs.bySeq[oldest.header.Seq] == oldest {
			delete(fs.bySeq, oldest.header.Seq)
		}
		fs.order[0] = nil
		fs.order = fs.order[1:]
		fs.bytes -= oldest.size
	}
}
