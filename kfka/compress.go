package kfka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Compressor packs payloads. Its methods are called concurrently, and must
// neither change nor keep their argument.
type Compressor interface {
	// Name is stored with each row, so it must never change: 1 to 32 letters,
	// digits, dots, dashes or underscores.
	Name() string
	Compress(payload []byte) ([]byte, error)
	Decompress(stored []byte) ([]byte, error)
}

var compressorName = regexp.MustCompile(`^[\w.-]{1,32}$`)

// Zstd returns the Zstandard compressor, which is the faster of the two.
func Zstd() Compressor { return zstdCompressor{} }

// Gzip returns the gzip compressor.
func Gzip() Compressor { return gzipCompressor{} }

type zstdCompressor struct{}

var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil) })
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(payloadCeiling))
	})
)

func (zstdCompressor) Name() string { return "zstd" }

func (zstdCompressor) Compress(payload []byte) ([]byte, error) {
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(payload, nil), nil
}

func (zstdCompressor) Decompress(stored []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(stored, nil)
}

type gzipCompressor struct{}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func (gzipCompressor) Name() string { return "gzip" }

func (gzipCompressor) Compress(payload []byte) ([]byte, error) {
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	var out bytes.Buffer
	w.Reset(&out)
	_, err := w.Write(payload)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func (gzipCompressor) Decompress(stored []byte) ([]byte, error) {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(bytes.NewReader(stored)); err != nil {
		return nil, err
	}
	payload, err := io.ReadAll(io.LimitReader(r, payloadCeiling+1))
	if len(payload) > payloadCeiling {
		return nil, fmt.Errorf("it unpacks to more than %d bytes", payloadCeiling)
	}
	return payload, err
}
