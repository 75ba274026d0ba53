package logcopy

import (
	"context"
	"math"

	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/store/contract"
)

func (c *logCopy) consumers(ctx context.Context) error {
	groups, err := c.from.Groups(ctx, "")
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := c.consumer(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// consumer copies the positions before the deliveries, so that the deliveries have all that the positions have passed.
func (c *logCopy) consumer(ctx context.Context, g contract.Group) error {
	for part := range g.Partitions {
		g.Partitions[part] = contract.Partition{Position: g.PositionOf(part)}
	}
	g.Members = nil
	var acks []contract.Ack
	err := c.from.View(ctx, g.Name, func(b contract.Book) (err error) {
		acks, err = b.Acks(math.MaxInt64)
		return err
	})
	if err == nil {
		err = backlog.Delete(ctx, c.to, g.Name)
	}
	if err != nil {
		return err
	}
	err = c.to.Update(ctx, g.Name, func(b contract.Book) error {
		*b.Group() = g
		for _, ack := range acks {
			if err := b.AddAck(ack); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.deliveries(ctx, g.Name)
}

func (c *logCopy) deliveries(ctx context.Context, name string) error {
	q := contract.DeliveryQuery{Limit: backlog.Page}
	for {
		var page []contract.Delivery
		err := c.from.View(ctx, name, func(b contract.Book) (err error) {
			page, err = backlog.LoadPage(b, q, pageBytes)
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		if err := c.to.Update(ctx, name, func(b contract.Book) error { return b.Add(page) }); err != nil {
			return err
		}
		q.After = page[len(page)-1].Seq
	}
}
