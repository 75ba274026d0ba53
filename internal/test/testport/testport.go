// Package testport gives out ports on loopback for servers that a test starts as processes.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// These ports lie below those that the system gives to connections and to listeners on port 0.
const (
	firstPort = 20_000
	portCount = 10_000
)

// Reserve returns a free TCP port that no other test gets until this one ends, also while its server is down.
// The reservation is the UDP port of the same number, which tests in other processes find taken.
func Reserve(t testing.TB) int {
	t.Helper()
	var config net.ListenConfig
	for _, offset := range rand.Perm(portCount) {
		port := firstPort + offset
		address := fmt.Sprint("127.0.0.1:", port)
		reservation, err := config.ListenPacket(t.Context(), "udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		probe, err := config.Listen(t.Context(), "tcp", address)
		if err == nil && probe.Close() == nil {
			return port
		}
	}
	t.Fatal("no port on loopback is free")
	return 0
}
