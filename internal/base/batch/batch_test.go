package batch_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kfka-go/eventlog/internal/base/batch"
)

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}

func TestSplitKeepsEveryItemInTheFullestBatchesThatFit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		sizes := r.Perm(r.IntN(40))
		maxCount, maxBytes := 1+r.IntN(8), r.IntN(100)
		batches := batch.Split(sizes, maxCount, maxBytes, func(size *int) int { return *size })
		if !slices.Equal(slices.Concat(batches...), sizes) {
			t.Fatalf("%v became %v", sizes, batches)
		}
		for i, b := range batches {
			tooLarge := len(b) > maxCount || len(b) > 1 && sum(b) > maxBytes
			hadRoom := i+1 < len(batches) && len(b) < maxCount && sum(b)+batches[i+1][0] <= maxBytes
			if len(b) == 0 || tooLarge || hadRoom {
				t.Fatalf("batch %d of %v, with the limits %d and %d", i, batches, maxCount, maxBytes)
			}
		}
	}
}

func TestBisectTakesAllButTheBadItemsInOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	bad := func(item int) bool { return item%7 == 0 }
	for range 500 {
		items := r.Perm(1 + r.IntN(40))
		var taken []int
		err := batch.Bisect(items, func(part []int) ([]int, error) {
			if !slices.ContainsFunc(part, bad) {
				taken = append(taken, part...)
			} else if len(part) > 1 {
				return part, nil
			}
			return nil, nil
		})
		if want := slices.DeleteFunc(slices.Clone(items), bad); err != nil || !slices.Equal(taken, want) {
			t.Fatalf("took %v of %v: %v", taken, items, err)
		}
	}
}
