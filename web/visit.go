package web

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"qpacer/client"
	"qpacer/wire"
)

// visit is one request from a browser.
type visit struct {
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	routes   http.Handler
	sessions Sessions
	// api and user are set once the API has accepted a token.
	api  *client.Client
	user wire.Identity
}

// handler answers a visit. If it returns an error, it has written nothing, and fail shows the error.
type handler func(*visit) error

var sameOrigin http.CrossOriginProtection

// readForm admits a post only from the dashboard's own pages.
func (v *visit) readForm() error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	// CrossOriginProtection lets a request with neither header pass, as not a browser's. Programs have the API.
	unproven := v.r.Header.Get("Sec-Fetch-Site") == "" && v.r.Header.Get("Origin") == ""
	if unproven || sameOrigin.Check(v.r) != nil {
		return wire.Forbidden.Errorf("the form did not come from this dashboard: reload the page, and check that any proxy passes on the Host and Origin headers")
	}

	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	err := v.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return wire.TooLarge.Errorf("the form is larger than %d KiB: shorten its text", maxFormBytes>>10)
	}
	if err != nil {
		return wire.InvalidRequest.Errorf("the form cannot be read: %v", err)
	}
	return nil
}

func (v *visit) query(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }

// address is where a GET shows this page with all that was typed into it, and carries nothing out.
func (v *visit) address() string {
	query := v.r.URL.Query()
	maps.Copy(query, v.r.PostForm)
	query.Del("confirm")
	query.Del("token")
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).RequestURI()
}

// isRefresh reports whether an open page is asking for its present content.
func (v *visit) isRefresh() bool { return v.r.Header.Get("HX-Request") == "true" }

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
	return nil
}

// fail answers with an error: as a page, or as text for an open page's banner.
func (v *visit) fail(err error) {
	problem := v.problem(err)
	if !v.isRefresh() {
		if err := v.showProblem(problem); err == nil {
			return
		}
	}
	http.Error(v.w, problemSentence(problem), problem.Status)
}

// showProblem answers with the error page, or with the form if the server failed on one, so that nothing typed is lost.
func (v *visit) showProblem(problem *wire.Problem) error {
	form, typed := v.typedForm()
	if typed && problem.Status >= http.StatusInternalServerError {
		return render(v, formPage, problem.Status, formView{Form: form, Problem: problem})
	}
	return render(v, errorPage, problem.Status, problem)
}

// problem returns what users may see of an error.
func (v *visit) problem(err error) *wire.Problem {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	if v.ctx.Err() == nil {
		slog.ErrorContext(v.ctx, "dashboard page failed", "path", v.r.URL.Path, "error", err)
	}
	return wire.Internal.Errorf("the page failed unexpectedly: the server's log has the cause")
}
