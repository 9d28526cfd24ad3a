package web

import (
	"net/http"
	"net/http/httptest"

	"qpacer/client"
)

// inProcess hands a client's requests straight to the API's routes.
type inProcess struct {
	routes http.Handler
	// remoteAddr is the browser's, as the API limits wrong tokens by address.
	remoteAddr string
}

func (t inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	received := request.Clone(request.Context())
	received.RemoteAddr = t.remoteAddr
	recorder := httptest.NewRecorder()
	t.routes.ServeHTTP(recorder, received)
	answer := recorder.Result()
	answer.Request = request
	return answer, nil
}

func (t inProcess) client(token string) *client.Client {
	return client.New([]string{"http://in-process"}, token, &http.Client{Transport: t})
}
