package sqlstore

import (
	"bytes"
	"fmt"
	"strings"
)

// These cells take a row's texts and payloads from the driver with less work than database/sql's own
// conversions, which allocate for each value.

// Small values share allocations, which double up to largestBlock. A message that its
// reader keeps holds on to no more than that.
const (
	largestBlock = 8 << 10
	largestShare = largestBlock / 4
)

// nextBlock returns the size of the block after one of the last size, for a value that needs room.
func nextBlock(last, needed int) int { return max(needed, min(2*last, largestBlock)) }

type textCell struct {
	value string
	block strings.Builder
}

// Scan implements [sql.Scanner].
func (c *textCell) Scan(value any) error {
	switch v := value.(type) {
	case string:
		c.value = v
	case []byte:
		c.value = c.copyOf(v)
	default:
		return fmt.Errorf("a %T is no text", value)
	}
	return nil
}

func (c *textCell) copyOf(text []byte) string {
	if len(text) > largestShare {
		return string(text)
	}
	if len(text) > c.block.Cap()-c.block.Len() {
		size := nextBlock(c.block.Cap(), len(text))
		c.block.Reset()
		c.block.Grow(size)
	}
	start := c.block.Len()
	c.block.Write(text)
	return c.block.String()[start:]
}

type bytesCell struct {
	value, block []byte
}

// Scan implements [sql.Scanner].
func (c *bytesCell) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		c.value = nil
	case []byte:
		c.value = c.copyOf(v)
	case string:
		c.value = []byte(v)
	default:
		return fmt.Errorf("a %T is no payload", value)
	}
	return nil
}

func (c *bytesCell) copyOf(payload []byte) []byte {
	if len(payload) == 0 || len(payload) > largestShare {
		return bytes.Clone(payload)
	}
	if len(payload) > cap(c.block)-len(c.block) {
		c.block = make([]byte, 0, nextBlock(cap(c.block), len(payload)))
	}
	start := len(c.block)
	c.block = append(c.block, payload...)
	return c.block[start:len(c.block):len(c.block)]
}
