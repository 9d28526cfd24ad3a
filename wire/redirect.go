package wire

import (
	"cmp"
	"net/http"
)

// RedirectError says that a server, or a proxy before it, answered with a redirect.
type RedirectError struct{ Location string }

func (e *RedirectError) Error() string {
	return "the server redirects to " + e.Location + ", and qpacer follows no redirect: if that is the right server, give its URL"
}

// RefusingRedirects returns a copy of a client, which may be nil, that fails with a *RedirectError at a
// redirect. Following a redirect turns a write into a GET, which then seems to have succeeded.
func RefusingRedirects(client *http.Client) *http.Client {
	refusing := *cmp.Or(client, http.DefaultClient)
	refusing.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		return &RedirectError{Location: next.URL.Redacted()}
	}
	return &refusing
}
