package assignor

// assignRanges cuts each topic into one run of partitions per subscriber, the
// longer runs first. Topics with the same size and subscribers are cut alike,
// so one member reads the same keys from all of them.
func assignRanges(g Group) Plan {
	l := newLayout(staticFirst(g.Members), g.Partitions)
	plan := make(Plan, len(l.members))
	for _, t := range l.topics {
		size, longer := int(t.partitions)/len(t.subscribers), int(t.partitions)%len(t.subscribers)
		var next int32
		for i, m := range t.subscribers {
			run := size
			if i < longer {
				run++
			}
			for range run {
				l.give(plan, m, t, next)
				next++
			}
		}
	}
	return plan
}
