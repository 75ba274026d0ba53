// Package wake is a signal from any goroutine to one.
package wake

// Signal is received from to wait. Raising it twice is the same as raising it once.
type Signal chan struct{}

// New returns a Signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
