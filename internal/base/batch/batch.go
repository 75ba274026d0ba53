// Package batch cuts work into pieces.
package batch

// Len returns how many of the first items make one batch: at most maxCount, and
// at most maxBytes unless the first alone is larger.
func Len[T any](items []T, maxCount, maxBytes int, size func(*T) int) int {
	n := min(len(items), maxCount)
	bytes := 0
	for i := range n {
		bytes += size(&items[i])
		if bytes > maxBytes && i > 0 {
			return i
		}
	}
	return n
}

// Split cuts all of items as [Len] does.
func Split[T any](items []T, maxCount, maxBytes int, size func(*T) int) (batches [][]T) {
	for len(items) > 0 {
		n := Len(items, maxCount, maxBytes, size)
		batches = append(batches, items[:n])
		items = items[n:]
	}
	return batches
}

// Bisect finds the items for which a batch is refused, and keeps their order. It
// calls try with all of them, and then with each half of what try hands back,
// until try fails. try settles a single item itself.
func Bisect[T any](items []T, try func([]T) (refused []T, err error)) error {
	refused, err := try(items)
	if err != nil || len(refused) == 0 {
		return err
	}
	if err := Bisect(refused[:len(refused)/2], try); err != nil {
		return err
	}
	return Bisect(refused[len(refused)/2:], try)
}
