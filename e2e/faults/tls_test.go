package faults

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/rdma"
)

// ownCA makes an authority. It returns the files of a certificate that it issued for loopback, and a
// client that trusts it alone.
func ownCA(t *testing.T) (certFile, keyFile string, trusting *http.Client) {
	issue := func(template, parent *x509.Certificate, signer ed25519.PrivateKey) (*x509.Certificate, ed25519.PrivateKey) {
		public, private, err := ed25519.GenerateKey(nil)
		testrig.Check(t, err)
		template.NotAfter = time.Now().Add(time.Hour)
		if parent == nil {
			parent = template
			signer = private
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
		testrig.Check(t, err)
		certificate, err := x509.ParseCertificate(der)
		testrig.Check(t, err)
		return certificate, private
	}
	ca, caKey := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "own CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil, nil)
	leaf, leafKey := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "qpacer"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, ca, caKey)
	key, err := x509.MarshalPKCS8PrivateKey(leafKey)
	testrig.Check(t, err)

	certFile = filepath.Join(t.TempDir(), "cert.pem")
	keyFile = filepath.Join(t.TempDir(), "key.pem")
	testrig.Check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw}), 0o600))
	testrig.Check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AddCert(ca)
	return certFile, keyFile, &http.Client{Transport: transport}
}

func TestTLSWithAnOwnCA(t *testing.T) {
	t.Parallel()
	cert, key, trusting := ownCA(t)
	server := newReplica(t, newDatabase(t))
	server.config.TLSCert = cert
	server.config.TLSKey = key
	testrig.Check(t, server.start())
	server.Client = client.New([]string{server.URL}, adminToken, trusting)

	h := simulateWith(t, "one", daemon.Endpoint{TLSCert: cert, TLSKey: key}, daemon.Uplink{Servers: []string{server.URL}, Token: adminToken, HTTPClient: trusting})
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	testrig.Check(t, h.holds("a", rdma.Gbps))

	_, _, trustingAnother := ownCA(t)
	h.HTTP = trustingAnother
	_, simulatorErr := h.QPs(t.Context(), "")
	_, serverErr := client.New([]string{server.URL}, adminToken, trustingAnother).Fleet(t.Context())
	for _, err := range []error{simulatorErr, serverErr} {
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
			t.Errorf("a client of another authority got %v", err)
		}
	}
}
