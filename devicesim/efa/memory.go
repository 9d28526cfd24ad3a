package efa

import (
	"cmp"
	"math"
	"slices"
)

const (
	// pageSizeCap has bit n set if pages of 2^n bytes are supported.
	pageSizeCap   uint64 = 0xfffff000
	hostPageShift uint32 = 12
	// largestPageShift is what the field's six bits hold.
	largestPageShift = 63
	inlinePages      = 4
	// directPages is as many addresses as fit in one host page, which is sure to be contiguous.
	directPages = 512
)

// The bits of Command.Permissions.
const (
	localWrite = 1 << iota
	remoteWrite
	remoteRead
)

// The forms of a page list.
const (
	listInline   = "inline"
	listDirect   = "direct"
	listIndirect = "indirect"
)

func (f *firmware) registerMR(cmd Command) Completion {
	shift := *cmp.Or(cmd.PageShift, new(hostPageShift))
	if done := f.checkRegion(cmd, shift); done.failed() {
		return done
	}
	// An unaligned start can touch one page more than the length alone needs.
	firstPage := cmd.IOVA >> shift
	lastPage := (cmd.IOVA + cmd.MRLength - 1) >> shift
	pages := lastPage - firstPage + 1
	list := cmp.Or(cmd.PageList, listFor(pages))
	switch {
	case pages > math.MaxUint32:
		return refuse(IllegalParameter, "page_shift: the region has more pages than page_num can hold: use larger pages")
	case cmd.PageNum != 0 && uint64(cmd.PageNum) != pages:
		return refuse(IllegalParameter, "page_num: the region touches %d pages: give that, or leave it out", pages)
	case !slices.Contains([]string{listInline, listDirect, listIndirect}, list):
		return refuse(MalformedRequest, "page_list: use inline, direct or indirect")
	case (list == listInline) != (pages <= inlinePages):
		return refuse(MalformedRequest, "page_list: up to %d pages go inline and more in a list, and the region has %d: use %s", inlinePages, pages, listFor(pages))
	}
	key, done := f.mrs.allocate(reference{"pd", f.pds, cmd.PD})
	if done.failed() {
		return done
	}
	return Completion{LKey: key, RKey: key, PageNum: uint32(pages), PageList: list}
}

func (f *firmware) checkRegion(cmd Command, shift uint32) Completion {
	switch {
	case shift > largestPageShift:
		return refuse(MalformedRequest, "page_shift: the field has six bits: use 12 to 31")
	case pageSizeCap>>shift&1 == 0:
		return refuse(IllegalParameter, "page_shift: the device has no pages of 2^%d bytes: use 12 to 31", shift)
	case cmd.Permissions > localWrite|remoteWrite|remoteRead:
		return refuse(MalformedRequest, "permissions: add only 1 (local write), 2 (remote write) and 4 (remote read)")
	case cmd.Permissions&(localWrite|remoteWrite) == remoteWrite:
		return refuse(IllegalParameter, "permissions: remote write needs local write: add 1")
	case cmd.Physical:
		return refuse(IllegalParameter, "physical: only a privileged client may register physical memory: leave it out")
	case cmd.MRLength == 0 || cmd.MRLength > *f.limits.MaxMRSize:
		return refuse(IllegalParameter, "mr_length: use 1 to %d bytes", *f.limits.MaxMRSize)
	case cmd.MRLength-1 > math.MaxUint64-cmd.IOVA:
		return refuse(IllegalParameter, "iova: the region runs past the end of the address space: lower it")
	}
	return Completion{}
}

// listFor is the form of page list that a driver picks for so many pages.
func listFor(pages uint64) string {
	switch {
	case pages <= inlinePages:
		return listInline
	case pages <= directPages:
		return listDirect
	}
	return listIndirect
}
