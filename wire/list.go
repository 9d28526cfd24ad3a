package wire

// List is one page of a collection.
type List[T any] struct {
	Items []T `json:"items" validate:"required"`
	// Next is the cursor of the next page. The last page has none.
	Next string `json:"next,omitempty"`
	// Total counts the items of all pages. Only findings have it.
	Total int `json:"total,omitempty"`
	// Note says why the filter picked nothing, where it names something that does not exist.
	Note string `json:"note,omitempty"`
}

// Page sizes.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)
