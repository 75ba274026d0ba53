package upgrade

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

// oldProcess is a running testdata/format1, whose source lists the commands that it takes.
type oldProcess struct {
	t       *testing.T
	cmd     *exec.Cmd
	in      io.Writer
	answers *json.Decoder
}

type answer struct {
	Value  json.RawMessage
	Error  string
	TooNew bool
}

// snapshot is the answer to the command "snapshot".
type snapshot struct {
	Messages  []kfka.Message
	Stats     kfka.Stats
	Rejected  []kfka.RejectedMessage
	Consumers []consumer.Info
}

// report is the answer to the command "report".
type report struct {
	Published    map[string]int64
	Staged       []string
	Listened     []int64
	Consumed     []int64
	Rounds       map[string]int
	Failures     map[string]string
	LastAck      time.Time
	LongestPause time.Duration
}

// launchOld also returns the outcome of opening the log. The process is killed with the test.
func launchOld(t *testing.T, l testdb.Log, indexed ...string) (*oldProcess, answer) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), format1Program(t), append([]string{l.Address, l.Name}, indexed...)...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	Check(t, err)
	out, err := cmd.StdoutPipe()
	Check(t, err)
	Check(t, cmd.Start())
	p := &oldProcess{t: t, cmd: cmd, in: in, answers: json.NewDecoder(out)}
	t.Cleanup(p.kill)
	return p, p.next()
}

func startOld(t *testing.T, l testdb.Log, indexed ...string) *oldProcess {
	t.Helper()
	p, opened := launchOld(t, l, indexed...)
	Equal(t, "the old process's error in opening", opened.Error, "")
	return p
}

func (p *oldProcess) kill() {
	_ = p.cmd.Process.Kill() // the process may have been killed before
	_ = p.cmd.Wait()
}

func (p *oldProcess) next() (a answer) {
	p.t.Helper()
	Check(p.t, p.answers.Decode(&a))
	return a
}

// try runs a command that may fail.
func (p *oldProcess) try(words ...any) answer {
	p.t.Helper()
	_, err := fmt.Fprintln(p.in, words...)
	Check(p.t, err)
	return p.next()
}

func (p *oldProcess) do(words ...any) json.RawMessage {
	p.t.Helper()
	a := p.try(words...)
	if a.Error != "" {
		p.t.Fatalf("the old process failed at %v: %s", words, a.Error)
	}
	return a.Value
}

func ask[T any](p *oldProcess, words ...any) (value T) {
	p.t.Helper()
	Check(p.t, json.Unmarshal(p.do(words...), &value))
	return value
}
