package write

import (
	"sync/atomic"

	"github.com/kfka-go/eventlog/internal/base/props"
)

// SpillProperty marks a message in a producer's spill whose ID came from the user's
// generator. Its value says whether the message may have been committed already.
const (
	SpillProperty = "kfka.generated-id"
	spillNew      = "new"
	spillOffered  = "offered"
)

// ToSpill returns p as it waits in a log that is only on its way, such as a producer's
// spill. A property notes a generated ID, which that log then treats as a given ID.
func (p *Prepared) ToSpill() Prepared {
	if !p.MayRepeatID() {
		return *p
	}
	properties := props.Decode(p.rec.Properties)
	if properties == nil {
		properties = map[string]string{}
	}
	properties[SpillProperty] = spillNew
	if p.offered.Load() {
		properties[SpillProperty] = spillOffered
	}
	rec := p.rec
	rec.Properties = props.Encode(properties)
	return Prepared{rec: rec}
}

// FromSpill undoes [Prepared.ToSpill]. maybeSent says that the message may have been
// published from the spill before, as by a process that has since ended.
func (p *Prepared) FromSpill(maybeSent bool) Prepared {
	note, generated := props.Get(p.rec.Properties, SpillProperty)
	if !generated {
		return *p
	}
	properties := props.Decode(p.rec.Properties)
	delete(properties, SpillProperty)
	restored := Prepared{rec: p.rec, offered: new(atomic.Bool)}
	restored.rec.Properties = props.Encode(properties)
	restored.offered.Store(maybeSent || note == spillOffered)
	return restored
}
