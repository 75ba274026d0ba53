// Package faults holds only tests: it runs processes on real servers while
// things break, and checks what they recorded against the log's promises.
// docs/reliability.md has the commands.
package faults
