package inventory_test

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/internal/inventory"
	"qpacer/internal/inventory/inventorytest"
)

// prefixed starts each line with a format, which may print the line's number.
func prefixed(format, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		prefix := format
		if strings.Contains(format, "%") {
			prefix = fmt.Sprintf(format, strings.Count(out.String(), "\n")%60)
		}
		out.WriteString(prefix + line)
	}
	return out.String()
}

func TestAPrefixChangesNothing(t *testing.T) {
	same(t, read(t, sample(t, "prefix.txt")), read(t, sample(t, "false-warning.txt")))
	for _, clean := range []string{
		bnxtDevinfo + bnxtQPs + prettyCounters + "\nhca_id: cut_short0\n", bnxtQPs, bnxtCounters,
		inventorytest.QPListing(inventorytest.BnxtRe()), sample(t, "ibstat.txt"), "0: a0: node_type ca fw 1.2 \n",
	} {
		for _, prefix := range []string{
			"gpu-7: ", "  0: ", "[1,0]<stdout>:", "[0] ", "> ", "> > ", "# ", "+", "job-1  | ", "[pod/rdma/main] ", "%6d\t", "[ 12.0000%02d] ",
			"2030-01-31T18:00:%02d.123Z ", "[18:00:%02d] ", "Jan 31 18:00:%02d gpu-7 probe[41]: ", "gpu-7: 2030-01-31 18:00:%02d,120 INFO: ",
		} {
			t.Run(prefix, func(t *testing.T) { same(t, read(t, prefixed(prefix, clean)), read(t, clean)) })
		}
	}
}

func TestSeveralHosts(t *testing.T) {
	alpha := inventorytest.Mlx5().Devinfo()
	beta := bnxtDevinfo
	const rule = "---------------\n"
	for tool, text := range map[string]string{
		"ansible": "$ ansible all -a 'ibv_devinfo -v'\nalpha | CHANGED | rc=0 >>\n" + alpha + "beta | SUCCESS | rc=0 >>\n" + beta,
		"ansible -o": "alpha | CHANGED | rc=0 | (stdout) " + strings.ReplaceAll(alpha, "\n", `\n`) +
			"\nbeta | CHANGED | rc=0 | (stdout) " + strings.ReplaceAll(beta, "\n", `\n`),
		"quoted ansible": prefixed("> ", "alpha | CHANGED | rc=0 >>\n"+alpha+"beta | CHANGED | rc=0 >>\n"+beta),
		"clush -b":       rule + "alpha\n" + rule + alpha + rule + "beta (1)\n" + rule + beta,
		"pdsh":           strings.Replace(prefixed("alpha: ", alpha), "\n", "\n"+prefixed("beta: ", beta), 1),
	} {
		t.Run(tool, func(t *testing.T) {
			parts, strays, err := inventory.Split([]byte(text))
			if err != nil || len(parts) != 2 || parts[0].Host != "alpha" || parts[1].Host != "beta" || strays != nil {
				t.Fatalf("got %v, %q, %v", parts, strays, err)
			}
			same(t, read(t, parts[0].Text), read(t, alpha))
			same(t, read(t, parts[1].Text), read(t, beta))
			if _, err := inventory.Read([]byte(text)); err == nil || !strings.Contains(err.Error(), "2 hosts, such as alpha and beta") {
				t.Errorf("read as one host: %v", err)
			}
		})
	}
}

func TestTasksNumbersNameNoHost(t *testing.T) {
	parts, strays, _ := inventory.Split([]byte(prefixed("0: ", bnxtDevinfo) + "srun: error: task 2 failed\n" + prefixed("1: ", bnxtDevinfo)))
	same(t, fmt.Sprint(parts, strays), `[the lines marked "0:" the lines marked "1:"] [srun: error: task 2 failed]`)
}
