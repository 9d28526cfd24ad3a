package rdma

import "fmt"

// SpellBytes gives an amount of traffic to three digits, in decimal units as rates are: "1.25GB".
func SpellBytes(n uint64) string {
	size := float64(n)
	units := []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}
	for ; size >= 999.5; size /= 1000 {
		units = units[1:]
	}
	return fmt.Sprintf("%.3g%s", size, units[0])
}
