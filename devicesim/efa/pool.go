package efa

// pool holds the device's objects of one kind, by handle.
type pool struct {
	kind    string
	limit   uint32
	last    uint32
	objects map[uint32]*object
}

// object cannot be freed while another object uses it.
type object struct {
	uses  []*object
	users int
}

// reference is a handle as a command's field gives it.
type reference struct {
	field  string
	pool   *pool
	handle uint32
}

func newPool(kind string, limit uint32) *pool {
	return &pool{kind: kind, limit: limit, objects: map[uint32]*object{}}
}

func (p *pool) has(handle uint32) bool { return p.objects[handle] != nil }

func (p *pool) unknown(field string, handle uint32) Completion {
	return refuse(IllegalParameter, "%s: there is no %s %d: give the handle that the device returned for one", field, p.kind, handle)
}

// allocate adds an object under the next handle.
func (p *pool) allocate(uses ...reference) (uint32, Completion) {
	done := p.insert(p.last+1, uses...)
	if done.failed() {
		return 0, done
	}
	p.last++
	return p.last, Completion{}
}

// insert adds an object under a given handle, if all that it uses exist and there is room.
func (p *pool) insert(handle uint32, uses ...reference) Completion {
	added := &object{}
	for _, ref := range uses {
		if !ref.pool.has(ref.handle) {
			return ref.pool.unknown(ref.field, ref.handle)
		}
		added.uses = append(added.uses, ref.pool.objects[ref.handle])
	}
	if uint32(len(p.objects)) >= p.limit {
		return refuse(AllocationFailure, "all %d %ss are in use: free one", p.limit, p.kind)
	}
	for _, used := range added.uses {
		used.users++
	}
	p.objects[handle] = added
	return Completion{}
}

func (p *pool) free(field string, handle uint32) Completion {
	freed := p.objects[handle]
	if freed == nil {
		return p.unknown(field, handle)
	}
	if freed.users > 0 {
		return refuse(ResourceBusy, "%s: %s %d is in use: first destroy what was made with it", field, p.kind, handle)
	}
	for _, used := range freed.uses {
		used.users--
	}
	delete(p.objects, handle)
	return Completion{}
}
