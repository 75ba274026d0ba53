package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
)

// checkStaged waits as a read does, so it objects exactly when reads fail.
func checkStaged(ctx context.Context, m *kfka.Manager) (Finding, error) {
	const name = "staged messages"
	st, err := m.Store().State(ctx)
	if err != nil || !st.Staged() {
		return Finding{Check: name, Value: "none", OK: true}, err
	}
	if _, err := m.Stats(ctx); !errors.Is(err, kfka.ErrUnavailable) {
		return Finding{Check: name, Value: "moving", OK: true}, err
	}
	_, err = m.Store().State(ctx) // this fails too if the cause was an outage
	return Finding{Check: name, Value: "stranded",
		Advice: "committed messages have yet to enter the log, and reads fail: start a process that may write, such as kfka serve"}, err
}

// stuckAfter is how long a message may wait for a consumer before that needs attention.
const stuckAfter = 5 * time.Minute

// checkConsumers has a finding for each consumer that is stuck, or else one finding that says that none is.
func checkConsumers(ctx context.Context, m *kfka.Manager) (findings []Finding, err error) {
	if m.Store().Abilities().Ledger == nil {
		return nil, nil
	}
	infos, err := consumer.List(ctx, m)
	for _, c := range infos {
		if advice := adviceFor(c); advice != "" {
			value := fmt.Sprintf("%d wait, the oldest for %v", c.Lag, AgeOfOldest(c))
			findings = append(findings, Finding{Check: "consumer " + c.Name, Value: value, Advice: advice, Consumer: c.Name})
		}
	}
	if findings == nil {
		findings = []Finding{{Check: "stuck consumers", Value: "none", OK: true}}
	}
	return findings, err
}

func adviceFor(c consumer.Info) string {
	switch {
	case c.Lost:
		return "eviction has overtaken it: move it with kfka consumers seek"
	case AgeOfOldest(c) < stuckAfter:
		return ""
	case c.Paused:
		return "it is paused: run kfka consumers resume"
	case c.Members == 0:
		return "no process runs it: start one, or run kfka consumers delete"
	case c.Failing > 0:
		return "messages keep failing: see kfka consumers describe"
	}
	return "it is slow or hangs: see kfka consumers describe"
}

// checkRejected does not show a reason, which may name a message.
func checkRejected(ctx context.Context, m *kfka.Manager) (Finding, error) {
	rejected, err := m.Rejected(ctx, 0)
	if errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	value := "none"
	if len(rejected) > 0 {
		value = fmt.Sprint(len(rejected), " or more")
	}
	const advice = "publish what is still wanted, and discard them: see kfka rejected"
	return newFinding("rejected messages", value, len(rejected) == 0, advice), err
}

// AgeOfOldest returns how long a consumer's oldest message has waited, to the second.
func AgeOfOldest(c consumer.Info) time.Duration {
	return time.Duration(c.OldestSeconds * float64(time.Second)).Round(time.Second)
}
