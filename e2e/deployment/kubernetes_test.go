package deployment

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool"
)

// startCluster runs an API server with its usual admission and no node, and returns its kubectl.
func startCluster(t *testing.T) func(input string, args ...string) (string, error) {
	program := testtool.Require(t, "kubectl")
	etcd := "http://" + testrig.FreeAddress(t)
	address := testrig.FreeAddress(t)
	certificates := t.TempDir()
	serve(t, "etcd", "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", "http://"+testrig.FreeAddress(t))

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testrig.Check(t, err)
	keyFile := write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	loopback, port, err := net.SplitHostPort(address)
	testrig.Check(t, err)
	token := rand.Text()
	serve(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", loopback, "--advertise-address", loopback, "--secure-port", port,
		"--endpoint-reconciler-type=none", "--cert-dir", certificates, "--allow-privileged", "--service-cluster-ip-range=10.0.0.0/24",
		"--authorization-mode=RBAC", "--token-auth-file", write(t, "tokens.csv", token+",admin,1,system:masters\n"),
		"--service-account-issuer=test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)

	home := t.TempDir()
	kubectl := func(input string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program, append(args, "--server", "https://"+address, "--token", token,
			"--certificate-authority", filepath.Join(certificates, "apiserver.crt"), "--warnings-as-errors")...)
		cmd.Env = []string{"HOME=" + home}
		cmd.Stdin = strings.NewReader(input)
		output, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
		}
		return string(output), err
	}
	await.Within(t, patience, func() error {
		_, err := kubectl("", "get", "--raw", "/readyz")
		return err
	})
	return kubectl
}

func TestKubernetesAdmitsTheManifests(t *testing.T) {
	t.Parallel()
	kubectl := startCluster(t)
	_, err := kubectl("", "apply", "--server-side", "--validate=strict", "-k", deploy+"kubernetes")
	testrig.Check(t, err)

	// Most admission is of pods, and no controller runs here to make them.
	admit := func(workload, from, into, account string) error {
		spec, err := kubectl("", "get", workload, "-n", from, "-o", "jsonpath={.spec.template.spec}")
		testrig.Check(t, err)
		spec = strings.ReplaceAll(spec, `:"agent","serviceAccountName":"agent"`, fmt.Sprintf(`:%q,"serviceAccountName":%[1]q`, account))
		_, err = kubectl(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": `+spec+"}", "create", "--dry-run=server", "-n", into, "-f", "-")
		return err
	}
	testrig.Check(t, admit("deployment/server", "qpacer", "qpacer", "server"))
	testrig.Check(t, admit("daemonset/agent", "qpacer-agent", "qpacer-agent", "agent"))
	if err := admit("daemonset/agent", "qpacer-agent", "qpacer", "server"); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("the server's namespace should refuse the agent's pod: %v", err)
	}

	example, err := os.ReadFile(deploy + "../examples/paced-pod.yaml")
	testrig.Check(t, err)
	_, err = kubectl(string(example)+"  serviceAccountName: agent\n", "create", "--dry-run=server", "--validate=strict", "-n", "qpacer-agent", "-f", "-")
	testrig.Check(t, err)

	selector, err := kubectl("", "get", "service/qpacer", "-n", "qpacer", "-o", "jsonpath={.spec.selector}")
	testrig.Check(t, err)
	labels, err := kubectl("", "get", "deployment/server", "-n", "qpacer", "-o", "jsonpath={.spec.template.metadata.labels}")
	testrig.Check(t, err)
	if selector == "" || selector != labels {
		t.Errorf("the service selects %s, and the server's pods have %s", selector, labels)
	}
}
