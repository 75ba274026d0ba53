// Package hidden lets a public type offer more to the packages of this module than to its users.
package hidden

// Value is embedded under an unexported alias, and then shows in no documentation.
type Value[T any] struct{ value T }

// New wraps a value.
func New[T any](value T) Value[T] { return Value[T]{value} }

func (v Value[T]) get() T { return v.value }

// In returns what a type that embeds a [Value] has hidden there.
func In[T any](holder interface{ get() T }) T { return holder.get() }

// Configure applies a package's options to its configuration, which may be an unexported type.
func Configure[C any, Option ~func(*C) error, Pointer interface {
	*C
	Apply([]Option) error
}](opts []Option) (*C, error) {
	c := new(C)
	return c, Pointer(c).Apply(opts)
}
