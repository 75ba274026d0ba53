package main

import (
	"fmt"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

type rejectedCmd struct {
	List    listRejectedCmd    `cmd:"" default:"withargs" help:"Print them, each with its number and reason."`
	Discard discardRejectedCmd `cmd:"" help:"Delete some."`
}

type listRejectedCmd struct{}

func (listRejectedCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		for after := int64(0); ; {
			page, err := m.Rejected(a.ctx, after)
			if err != nil || len(page) == 0 {
				return err
			}
			for _, msg := range page {
				if _, err := a.out.Write(a.appendRejected(nil, msg)); err != nil {
					return err
				}
				after = msg.Seq
			}
		}
	})
}

func (a *app) appendRejected(b []byte, msg kfka.RejectedMessage) []byte {
	if a.JSON {
		return append(wire.AppendRejected(b, msg), '\n')
	}
	return appendContent(fmt.Appendf(b, "%d  (%s)  ", msg.Seq, harmless(msg.Reason)), msg.Message)
}

type discardRejectedCmd struct {
	Numbers []int64 `arg:"" name:"number" help:"Their numbers in the list."`
}

func (c *discardRejectedCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		n, err := m.DiscardRejected(a.ctx, c.Numbers...)
		if err != nil {
			return err
		}
		return report(a, map[string]int64{"discarded": n}, "discarded %d of %d", n, len(c.Numbers))
	})
}
