package cli

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"qpacer/cmd/daemon"
)

const defaultServer = "http://127.0.0.1:8080"

// connection is the flags of every command that talks to a server.
type connection struct {
	server, token, tokenFile, tlsCA string
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.server, "server", defaultServer, "the server's `URL`, or several replicas' separated by commas")
	flags.StringVar(&c.token, "token", "", "the `TOKEN`; QPACER_TOKEN keeps it out of the process list")
	flags.StringVar(&c.tokenFile, "token-file", "", "a `FILE` that holds the token")
	flags.StringVar(&c.tlsCA, "tls-ca", "", "a PEM `FILE` with the authority to trust, in place of the system's")
}

func (c *connection) servers() (servers []string, err error) {
	for server := range strings.SplitSeq(c.server, ",") {
		server = strings.TrimRight(strings.TrimSpace(server), "/")
		if !isServerURL(server) {
			return nil, misuse("--server: write each URL as http://HOST:PORT or https://HOST:PORT")
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// isServerURL accepts an HTTP or HTTPS URL with a host, and with no user or password.
func isServerURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.User == nil
}

// secret returns the token. A token file wins over a token.
func (c *connection) secret() (string, error) {
	if c.tokenFile != "" {
		return daemon.ReadToken(c.tokenFile)
	}
	if token := strings.TrimSpace(c.token); token != "" {
		return token, nil
	}
	return "", misuse("a token is needed: pass --token or --token-file, or set QPACER_TOKEN")
}

func httpClient(caFile string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = requestsAtOnce
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", caFile)
		}
	}
	return &http.Client{Transport: transport}, nil
}
