// Package relay marks a publish that passes on what the log already holds, as a
// dead letter does. The Manager's own limit on payloads is not for those: it may
// be lower than that of the Manager that published them.
package relay

import "context"

type key struct{}

// Mark returns the context for such a publish.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Marked reports whether ctx comes from [Mark].
func Marked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
