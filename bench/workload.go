package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The contenders that targets refer to.
const (
	ours      = "kfka"
	withZstd  = "kfka with zstd"
	watermill = "Watermill"
	reworked  = "Watermill with a custom schema"
	jetStream = "JetStream"
	noFsync   = "JetStream without fsync"
	plain     = "plain table"
	ceiling   = "ceiling"
	bestPeer  = "best peer"
)

var peers = []string{watermill, jetStream, plain}

// A workload is one job that several contenders do. The first is the subject of its targets.
type workload struct {
	name       string
	unit       string // a rate ends in "/s"; of anything else, less is better
	headline   string // its label, if it belongs in the chart
	contenders []contender
	targets    []target
}

type contender struct {
	name string
	run  func(context.Context) (float64, error)
}

// A target is to be some times better than another contender or, without one, at most a figure.
type target struct {
	times float64
	than  string
}

type result struct {
	workload
	samples map[string][]float64 // sorted
}

// measure runs the contenders in turn, each round beginning with another.
func (w workload) measure(ctx context.Context, rounds int) (result, error) {
	r := result{workload: w, samples: map[string][]float64{}}
	for round := range rounds {
		for i := range w.contenders {
			c := w.contenders[(i+round)%len(w.contenders)]
			runtime.GC()
			value, err := c.run(ctx)
			if err != nil {
				return r, fmt.Errorf("%s: %w", c.name, err)
			}
			r.samples[c.name] = append(r.samples[c.name], value)
			slices.Sort(r.samples[c.name])
		}
	}
	return r, nil
}

func (r result) median(name string) float64 { return quantile(r.samples[name], 0.5) }

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

// advantage says how many times better the subject is than another contender.
func (r result) advantage(than string) float64 {
	if than == bestPeer {
		least := math.Inf(1)
		for _, peer := range peers {
			if r.samples[peer] != nil {
				least = min(least, r.advantage(peer))
			}
		}
		return least
	}
	ratio := r.median(r.contenders[0].name) / r.median(than)
	if strings.HasSuffix(r.unit, "/s") {
		return ratio
	}
	return 1 / ratio
}

const tableHeader = "| Workload | Unit | Result | Beside it | Ratio (target) |\n|---|---|---|---|---|\n"

func (r result) row() string {
	var cells, ratios []string
	for _, c := range r.contenders {
		s := r.samples[c.name]
		cell := fmt.Sprintf("%s ±%.0f%%", figure(r.median(c.name)), 50*(s[len(s)-1]-s[0])/max(r.median(c.name), 1e-9))
		if c.name != ours {
			cell = c.name + " " + cell
		}
		cells = append(cells, cell)
	}
	for _, t := range r.targets {
		text, met := "(at most "+figure(t.times)+")", r.median(r.contenders[0].name) <= t.times
		if t.than != "" {
			text, met = fmt.Sprintf("%s× %s", figure(r.advantage(t.than)), t.than), r.advantage(t.than) >= t.times
			if t.times > 0 {
				text += fmt.Sprintf(" (%g)", t.times)
			}
		}
		if !met {
			text += " **missed**"
		}
		ratios = append(ratios, text)
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s |", r.name, r.unit, cells[0], strings.Join(cells[1:], "; "), strings.Join(ratios, "; "))
}

// figure rounds to three digits.
func figure(v float64) string {
	switch {
	case v >= 999_500:
		return fmt.Sprintf("%.3gM", v/1e6)
	case v >= 999.5:
		return fmt.Sprintf("%.3gk", v/1e3)
	}
	return fmt.Sprintf("%.3g", v)
}

type stepFunc = func(ctx context.Context, call int64) error

// repeat calls step from several goroutines for a time, and returns the number
// of calls and how long they took.
func repeat(ctx context.Context, workers int, d time.Duration, step stepFunc) (int64, time.Duration, error) {
	var calls atomic.Int64
	var g errgroup.Group
	start := time.Now()
	for range workers {
		g.Go(func() error {
			for ctx.Err() == nil && time.Since(start) < d {
				if err := step(ctx, calls.Add(1)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := g.Wait()
	return calls.Load(), time.Since(start), err
}

// rate times one job that must handle exactly want messages.
func rate(want int64, job func() (int64, error)) (float64, error) {
	start := time.Now()
	got, err := job()
	return float64(got) / time.Since(start).Seconds(), errors.Join(err, arrived(got, want))
}

func arrived(got, want int64) error {
	if got != want {
		return fmt.Errorf("%d messages arrived, of %d", got, want)
	}
	return nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// heapAndStacks returns the bytes that are in use.
func heapAndStacks() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}
