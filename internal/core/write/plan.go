package write

import (
	"context"

	"github.com/kfka-go/eventlog/store/contract"
)

// plan is what one attempt will write.
type plan struct {
	open    []*request // the requests that succeed with the write
	later   []*request // the requests whose versions can be checked only after the write
	recs    []contract.Record
	origins []*contract.Record                    // for each of recs, the record in its request
	repeats map[*contract.Record]*contract.Record // requests' records that repeat one of origins
	claims  claimSet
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

// plan writes every record, unless it is asked to look at the log first, or the
// group's versions cannot all be right.
func (w *Writer) plan(ctx context.Context, group []*request, lookUp bool) (plan, error) {
	if !lookUp {
		if p, ok := planAll(group); ok {
			return p, nil
		}
	}
	return w.planFromLog(ctx, group)
}

func planAll(group []*request) (p plan, ok bool) {
	records := 0
	for _, req := range group {
		records += len(req.recs)
	}
	p = plan{open: group, recs: make([]contract.Record, 0, records), origins: make([]*contract.Record, 0, records)}
	for _, req := range group {
		first := len(p.origins)
		for i := range req.recs {
			p.add(&req.recs[i])
		}
		claims, err := claimsOf(req, p.origins[first:])
		needsPresentVersions := len(claims) > 0 && req.versions == Rising
		if err != nil || needsPresentVersions || !p.claims.canAdd(claims) {
			return plan{}, false
		}
		p.claims.add(claims)
	}
	return p, true
}

// planFromLog fails the requests that conflict, and plans the first occurrence of each new ID.
//
// It reads the versions before the IDs. The other way round, a retry whose original
// is committed between the two would pass for a conflict.
func (w *Writer) planFromLog(ctx context.Context, group []*request) (plan, error) {
	present, err := w.presentVersions(ctx, group)
	if err != nil {
		return plan{}, err
	}
	stored, err := w.liveHolders(ctx, group)
	if err != nil {
		return plan{}, err
	}
	p := plan{repeats: map[*contract.Record]*contract.Record{}}
	planned := map[string]*contract.Record{}
	for _, req := range group {
		req.err = w.checkIDs(req, stored, planned)
		if req.err != nil {
			w.repeats.found(req)
			continue
		}
		if !p.admit(req, newRecords(req, stored, planned), present) {
			continue
		}
		for i := range req.recs {
			r := &req.recs[i]
			if h, held := stored[r]; held {
				req.repeat(i, h)
				w.repeats.found(req)
			} else if planned[r.ID] != nil {
				req.noteDuplicate(i)
				p.repeats[r] = planned[r.ID]
			} else {
				planned[r.ID] = r
				p.add(r)
			}
		}
	}
	return p, nil
}

// admit takes on a request and its claims, or else fails it or leaves it for later.
func (p *plan) admit(req *request, fresh []*contract.Record, present map[contract.Key]int64) bool {
	var claims []claim
	claims, req.err = claimsOf(req, fresh)
	if req.err != nil {
		return false
	}
	for i := range claims {
		c := &claims[i]
		planned, isPlanned := p.claims.version(c.Key)
		version := max(planned, present[c.Key])
		if req.versions == Rising && c.From > version {
			c.From = version
		}
		switch {
		case c.From == version:
		case isPlanned && c.From >= present[c.Key]:
			p.later = append(p.later, req)
			return false
		default:
			req.err = c.conflict(present[c.Key])
			return false
		}
	}
	p.claims.add(claims)
	p.open = append(p.open, req)
	return true
}
