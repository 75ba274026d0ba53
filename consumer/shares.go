package consumer

import (
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/store/contract"
)

// There is no leader. Each member derives the same shares from the list of members, gives
// up the partitions outside its share, and takes those inside once they are free. Safety does not rest on
// timing: the database stores nothing of a member that has been removed.

// A member's role is the digest of its shape, with one of these suffixes unless the member is ready for work.
const (
	stalledRole = " stalled" // a stalled member gets a share only if all members are stalled
	leavingRole = " leaving"
)

func (g *group) member(id string) *contract.Member {
	if i := slices.IndexFunc(g.Members, func(m contract.Member) bool { return m.ID == id }); i >= 0 {
		return &g.Members[i]
	}
	return nil
}

func (g *group) liveMembers() []contract.Member {
	return slices.DeleteFunc(slices.Clone(g.Members), func(m contract.Member) bool { return !g.Now.Before(m.Expires) })
}

func (g *group) hasMemberOfItsShape() bool {
	digest := g.def.digest()
	return slices.ContainsFunc(g.Members, func(m contract.Member) bool { return strings.HasPrefix(m.Role, digest) })
}

func (g *group) isUnawareOfRedrive(m contract.Member) bool {
	return slices.Contains(g.def.RedriveTerms, m.Term)
}

// removeExpired removes each member whose lease has run out, except the spared member.
func (g *group) removeExpired(spared string) {
	for _, m := range slices.Clone(g.Members) {
		if m.ID != spared && !g.Now.Before(m.Expires) {
			g.remove(m.ID)
		}
	}
}

// remove frees a member's partitions, at the position that it has reached.
func (g *group) remove(id string) {
	m := g.member(id)
	if m == nil {
		return
	}
	if len(g.def.Superseded) > 0 && strings.HasPrefix(m.Role, g.def.digest()) {
		g.def.Active = g.Now
	}
	g.assign(id, nil)
	g.Members = slices.DeleteFunc(g.Members, func(m contract.Member) bool { return m.ID == id })
	g.Revision++
}

// owned returns a member's partitions.
func (g *group) owned(id string) (parts []int) {
	for part, p := range g.Partitions {
		if p.Owner == id {
			parts = append(parts, part)
		}
	}
	return parts
}

// assign gives a member exactly these partitions, and first copies its position into the partitions that it has had.
func (g *group) assign(id string, parts []int) {
	for _, part := range g.owned(id) {
		g.Partitions[part] = contract.Partition{Position: g.PositionOf(part)}
		if !slices.Contains(parts, part) {
			g.Revision++ // another member may want it
		}
	}
	g.member(id).Position = contract.Position{}
	for _, part := range parts {
		g.Partitions[part].Owner = id
	}
}

// attainable returns the partitions of a member's share that no other member still has.
func (g *group) attainable(id string) (parts []int) {
	if g.def.Paused || g.def.isSettling() {
		return nil
	}
	digest := g.def.digest()
	sharers := g.withRole(digest)
	if sharers == nil {
		sharers = g.withRole(digest + stalledRole)
	}
	rank := slices.Index(sharers, id)
	for part, p := range g.Partitions {
		isInShare := rank >= 0 && part%len(sharers) == rank
		if isInShare && (p.Owner == id || g.member(p.Owner) == nil) {
			parts = append(parts, part)
		}
	}
	return parts
}

// withRole returns the IDs of the members with a role. They are sorted by age, so that a newcomer displaces nobody needlessly.
func (g *group) withRole(role string) (ids []string) {
	for _, m := range g.Members {
		if m.Role == role {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
