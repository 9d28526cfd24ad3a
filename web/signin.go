package web

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"qpacer/client"
	"qpacer/wire"
)

// as admits users who have a role, and asOrTenant also tenants. The API checks each call again.
func as(role wire.Role, handle handler) handler { return admit(role, handle, nil) }

func asOrTenant(role wire.Role, handle handler) handler { return admit(role, handle, handle) }

// admit passes signed-in users who have the role to handle, and tenants to forTenants. With nil, it keeps tenants out.
func admit(role wire.Role, handle, forTenants handler) handler {
	return func(v *visit) error {
		token, err := v.sessionToken()
		if err != nil {
			return err
		}
		if token == "" {
			return v.askToSignIn()
		}

		err = v.identify(token)
		switch {
		case client.Is(err, wire.Unauthenticated), client.Is(err, wire.RateLimited), client.Is(err, wire.Forbidden):
			if err := v.endSession(); err != nil {
				return err
			}
			return v.askToSignIn()
		case err != nil:
			return err
		case v.user.Role == wire.Tenant && forTenants != nil:
			return forTenants(v)
		case !v.user.Role.Includes(role):
			return wire.Forbidden.Errorf("you are signed in as a %s, and this needs the role %s: ask an admin for such a token", v.user.Role, role)
		}
		return handle(v)
	}
}

// identify asks the API whose token this is, and makes the visit's further calls with it.
func (v *visit) identify(token string) (err error) {
	v.api = inProcess{v.routes, v.r.RemoteAddr}.client(token)
	v.user, err = v.api.WhoAmI(v.ctx)
	return err
}

// signInView is the sign-in page. Next is the address to go on to.
type signInView struct{ Next, Error string }

func (v *visit) askToSignIn() error {
	switch {
	case v.isRefresh():
		return wire.Unauthenticated.Errorf("your session has ended")
	case v.r.URL.Path == "/":
		return render(v, signInPage, http.StatusOK, signInView{Next: v.r.URL.RequestURI()})
	case v.r.Method == http.MethodPost:
		const ended = "your session has ended, and nothing was changed: sign in to go on where you were"
		return render(v, signInPage, http.StatusUnauthorized, signInView{Next: v.address(), Error: ended})
	}
	return v.redirect("/ui/sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI()))
}

func showSignIn(v *visit) error {
	return render(v, signInPage, http.StatusOK, signInView{Next: ownPage(v.query("next"))})
}

func signIn(v *visit) error {
	token := strings.TrimSpace(v.r.PostFormValue("token"))
	next := ownPage(v.r.PostFormValue("next"))
	if err := v.signInWith(token); err != nil {
		problem := v.problem(err)
		return render(v, signInPage, problem.Status, signInView{Next: next, Error: problem.Detail})
	}
	return v.redirect(next)
}

// signInWith starts a session if the API accepts the token as a person's.
func (v *visit) signInWith(token string) error {
	if token == "" {
		return wire.InvalidRequest.Errorf("enter a token")
	}
	err := v.identify(token)
	if client.Is(err, wire.Forbidden) {
		return wire.Forbidden.Errorf("an agent's token cannot sign in: use a tenant's, a viewer's, an operator's or an admin's")
	}
	if err != nil {
		return err
	}
	return v.startSession(token)
}

func signOut(v *visit) error {
	if err := v.endSession(); err != nil {
		return err
	}
	return v.redirect("/")
}

// ownPage returns the dashboard's page that an address names, or else the first page, so that signing
// in never leads elsewhere.
func ownPage(address string) string {
	target, err := url.Parse(address)
	if err != nil {
		return "/"
	}
	page := url.URL{Path: path.Clean(target.Path), RawQuery: target.Query().Encode()}
	isElsewhere := target.Scheme != "" || target.Host != ""
	if isElsewhere || !Serves(page.Path) {
		return "/"
	}
	return page.RequestURI()
}
