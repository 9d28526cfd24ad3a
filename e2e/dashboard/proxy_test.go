package dashboard

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
)

// proxy stands between a browser and replicas, which it takes in turn.
type proxy struct {
	replicas []string
	requests atomic.Int64
	// nextPost, if set, handles one post in the proxy's place.
	nextPost atomic.Pointer[http.HandlerFunc]
	// cues each answer one request for /cue, by which a page waits for the test.
	cues chan struct{}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/cue" {
		select {
		case <-p.cues:
		case <-r.Context().Done():
		}
		return
	}
	if r.Method == http.MethodPost {
		if handle := p.nextPost.Swap(nil); handle != nil {
			(*handle)(w, r)
			return
		}
	}
	replica, _ := url.Parse(p.replicas[int(p.requests.Add(1))%len(p.replicas)])
	httputil.NewSingleHostReverseProxy(replica).ServeHTTP(w, r)
}

func (p *proxy) onNextPost(handle http.HandlerFunc) { p.nextPost.Store(&handle) }

// behindProxy returns a proxy for the site, and its address.
func (s *site) behindProxy() (*proxy, string) {
	p := &proxy{replicas: []string{s.url}, cues: make(chan struct{}, 1)}
	front := httptest.NewServer(p)
	s.t.Cleanup(front.Close)
	return p, front.URL
}
