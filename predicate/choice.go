package predicate

// fewBranches are quicker to try one by one than to look up.
const fewBranches = 4

// choice is the branches of an Any, filed by their values for one field, so that
// a message costs the branches that have its value and not all of them.
type choice struct {
	by      Term // the field that the branches are filed by; its Value is empty
	byValue map[string][]*Predicate
	rest    []*Predicate // the branches that do not test the field
}

func newChoice(branches []Predicate) *choice {
	c := &choice{}
	if len(branches) > fewBranches {
		c.by, c.byValue = mostVaried(branches), map[string][]*Predicate{}
	}
	for i := range branches {
		values := branches[i].valuesOf(c.by)
		if c.byValue == nil || values == nil {
			c.rest = append(c.rest, &branches[i])
			continue
		}
		for _, value := range values {
			c.byValue[value] = append(c.byValue[value], &branches[i])
		}
	}
	return c
}

// mostVaried returns the field for which the branches have the most different values.
func mostVaried(branches []Predicate) (best Term) {
	seen, variety := map[Term]bool{}, map[Term]int{}
	for _, b := range branches {
		for _, c := range b.conditions {
			if c.field == FieldTopicPrefix { // a prefix cannot be looked up by the message's topic
				continue
			}
			field := Term{Field: c.field, Name: c.name}
			for _, value := range c.values {
				term := Term{Field: c.field, Name: c.name, Value: value}
				if seen[term] {
					continue
				}
				seen[term] = true
				variety[field]++
				if variety[field] > variety[best] {
					best = field
				}
			}
		}
	}
	return best
}

// valuesOf returns the values that p allows in the field, or nil if p does not test the field.
func (p Predicate) valuesOf(field Term) []string {
	for _, c := range p.conditions {
		if c.field == field.Field && c.name == field.Name {
			return c.values
		}
	}
	return nil
}

func (c *choice) matches(msg Fields) bool {
	var filed []*Predicate
	if len(c.byValue) > 0 {
		if value, ok := msg.valueOf(c.by.Field, c.by.Name); ok {
			filed = c.byValue[value]
		}
	}
	for _, branches := range [...][]*Predicate{filed, c.rest} {
		for _, b := range branches {
			if b.Matches(msg) {
				return true
			}
		}
	}
	return false
}
