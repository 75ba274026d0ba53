package write

import (
	"context"

	"github.com/kfka-go/eventlog/store/contract"
)

// plan is what one attempt will write.
type plan struct {
	open    []*request // those that succeed with the write
	recs    []contract.Record
	origins []*contract.Record                    // for each of recs, the request's own
	repeats map[*contract.Record]*contract.Record // requests' records that repeat one of origins
}

func (p *plan) add(r *contract.Record) {
	p.recs = append(p.recs, *r)
	p.origins = append(p.origins, r)
}

// number gives out the Seqs of a plan that has been committed.
func (p *plan) number(first int64) {
	for i := range p.recs {
		p.recs[i].Seq = first + int64(i)
		p.origins[i].Seq = p.recs[i].Seq
	}
	for repeat, original := range p.repeats {
		repeat.Seq, repeat.Time = original.Seq, original.Time
	}
}

// plan writes every record, unless asked to look for duplicates first.
func (w *Writer) plan(ctx context.Context, group []*request, lookUp bool) (plan, error) {
	if lookUp {
		return w.planAroundDuplicates(ctx, group)
	}
	records := 0
	for _, req := range group {
		records += len(req.recs)
	}
	p := plan{open: group, recs: make([]contract.Record, 0, records), origins: make([]*contract.Record, 0, records)}
	for _, req := range group {
		for i := range req.recs {
			p.add(&req.recs[i])
		}
	}
	return p, nil
}
