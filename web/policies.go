package web

import (
	"net/http"
	"slices"

	"qpacer/client"
	"qpacer/wire"
)

// policiesView is the page that lists policies: all, only those that need attention, or the removed ones.
type policiesView struct {
	Policies              paged[wire.Policy]
	OnlyTroubled, Removed bool
	// Held are the removed policies whose limits some host may still hold.
	Held paged[wire.Policy]
}

func listPolicies(v *visit) (err error) {
	view := policiesView{OnlyTroubled: v.query("show") == "attention", Removed: v.query("show") == "removed"}
	list := func(page client.Page) (wire.List[wire.Policy], error) { return v.api.Policies(v.ctx, "", page) }
	if view.OnlyTroubled {
		list = v.troubledPolicies
	} else if view.Removed {
		list = func(page client.Page) (wire.List[wire.Policy], error) { return v.api.DeletedPolicies(v.ctx, "", page) }
	}
	view.Policies, err = fetchPage(v, "policies", longList, list)
	if err != nil {
		return err
	}
	if !view.Removed {
		view.Held, err = v.heldPolicies()
		if err != nil {
			return err
		}
	}
	return render(v, policiesPage, http.StatusOK, view)
}

func (v *visit) heldPolicies() (paged[wire.Policy], error) {
	return fetchPage(v, "held", shortList, func(page client.Page) (wire.List[wire.Policy], error) {
		return v.api.HeldPolicies(v.ctx, "", page)
	})
}

// troubledPolicies pages by name, as the API has no filter on state.
func (v *visit) troubledPolicies(page client.Page) (list wire.List[wire.Policy], err error) {
	list.Items, err = v.allPolicies()
	list.Items = slices.DeleteFunc(list.Items, func(p wire.Policy) bool { return isCalm(p) || p.Name <= page.Cursor })
	if len(list.Items) > page.Limit {
		list.Items = list.Items[:page.Limit]
		list.Next = list.Items[page.Limit-1].Name
	}
	return list, err
}
