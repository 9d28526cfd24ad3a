package httpx

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed third_party/swagger-ui
var swaggerFiles embed.FS

const swaggerPage = `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>qpacer API</title>
<link rel="icon" href="favicon-32x32.png">
<link rel="stylesheet" href="swagger-ui.css">
<link rel="stylesheet" href="index.css">
</head>
<body>
<div id="swagger-ui"></div>
<script src="swagger-ui-bundle.js"></script>
<script src="start.js"></script>
</body>
</html>
`

const swaggerScript = `// Swagger UI parses an answer before it shows it, which would round 64-bit numbers.
if (JSON.rawJSON) {
  const parse = JSON.parse;
  const exact = (key, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
  JSON.parse = (text, reviver) => parse(text, reviver ?? exact);
}

// The examples work from top to bottom, so those that delete a host or a device come after those that need it.
const late = (operation) => Number(operation.get("method") === "delete" && operation.get("path").includes("/hosts/"));

window.ui = SwaggerUIBundle({
  url: "doc.json",
  dom_id: "#swagger-ui",
  validatorUrl: null,
  deepLinking: true,
  tryItOutEnabled: true,
  displayRequestDuration: true,
  defaultModelsExpandDepth: 0,
  operationsSorter: (a, b) => late(a) - late(b),
  // Swagger 2.0 has no bearer scheme, only a key in a header, so the word is added here.
  requestInterceptor(request) {
    const token = request.headers.Authorization;
    if (token) {
      request.headers.Authorization = "Bearer " + token.trim().replace(/^bearer\s+/i, "");
    }
    return request;
  },
});
`

// swaggerPolicy has the browser let the page talk to this server only, as the page holds a token.
const swaggerPolicy = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; " +
	"base-uri 'none'; frame-ancestors 'none'"

// SwaggerUI serves Swagger UI for spec from embedded files. Mount it at /swagger, with the path left whole.
func SwaggerUI(spec []byte) http.Handler {
	files, _ := fs.Sub(swaggerFiles, "third_party/swagger-ui") // fails only for an invalid path
	mux := http.NewServeMux()
	toPage := http.RedirectHandler("/swagger/index.html", http.StatusFound)
	mux.Handle("GET /swagger", toPage)
	mux.Handle("GET /swagger/{$}", toPage)
	mux.Handle("GET /swagger/index.html", swaggerFile("text/html; charset=utf-8", []byte(swaggerPage)))
	mux.Handle("GET /swagger/start.js", swaggerFile("text/javascript; charset=utf-8", []byte(swaggerScript)))
	mux.Handle("GET /swagger/doc.json", swaggerFile("application/json", spec))
	mux.HandleFunc("GET /swagger/swagger-ui-bundle.js", func(w http.ResponseWriter, r *http.Request) {
		// It is kept compressed, which takes 1.3 MB off the program.
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		w.Header().Set("Content-Encoding", "gzip")
		http.ServeFileFS(w, r, files, "swagger-ui-bundle.js.gz")
	})
	mux.Handle("GET /swagger/", http.StripPrefix("/swagger", http.FileServerFS(files)))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", swaggerPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func swaggerFile(contentType string, content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content) // fails only if the client has gone
	}
}
