package rdma

import (
	"strings"
	"testing"
)

func TestParseRate(t *testing.T) {
	for text, want := range map[string]Kbps{
		"1kbps": 1, "10Mbps": 10_000, "10Gbps": 10_000_000, "1Tbps": 1_000_000_000,
		"2.5Gbps": 2_500_000, "0.001Mbps": 1, "40.96Gbps": 40_960_000, "4294967296kbps": 1 << 32,
		"5 Gbps": 5_000_000, "5gbps": 5_000_000, "5Gbit/s": 5_000_000, "5 gb/s": 5_000_000, " 5Gbps\r\n": 5_000_000,
		"10gbit": 10_000_000, "10GBIT": 10_000_000, "10 Gbits/sec": 10_000_000, "10 Gb/sec": 10_000_000, "10Gb": 10_000_000,
		"10 gigabits per second": 10_000_000, "10\u00a0Gbps": 10_000_000, ".5Gbps": 500_000, "8000000bps": 8000, "8000 bit/s": 8,
	} {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseRateRefusesWithTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"1M": "Mbps", "1000": "Mbps", "": "Mbps", "-1Gbps": "Mbps", "1e3Mbps": "Mbps", "1,5Gbps": "Mbps", "1Gibps": "Mbps",
		"1MB/s": "bytes", "1GBps": "bytes", "1GiB/s": "bytes", "1GBPS": "bytes", "1 GBytes/sec": "bytes", "1gb": "Mbps", "10,000Mbps": "Mbps", "1500bps": "fraction",
		"0Gbps": "zero", "1.5kbps": "fraction", "0.0001Mbps": "fraction",
		"99999999999999999999Tbps": "too large", "1000001Tbps": "too large",
	} {
		if got, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRate(%q) = %d, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestRatesAreDecimal(t *testing.T) {
	for rate, want := range map[Kbps]uint64{10_000: 1_250_000, 40_960_000: 5_120_000_000} {
		if got := rate.BytesPerSecond(); got != want {
			t.Errorf("%d kbps is %d B/s, want %d", rate, got, want)
		}
	}
}

func TestRateSpelling(t *testing.T) {
	for _, c := range []struct {
		rate           Kbps
		exact, rounded string
	}{
		{0, "0kbps", "0kbps"}, {999, "999kbps", "999kbps"}, {1001, "1.001Mbps", "1Mbps"}, {999_990, "999.99Mbps", "1Gbps"},
		{4_998_765, "4.998765Gbps", "5Gbps"}, {123_456_000, "123.456Gbps", "123Gbps"}, {MaxRate, "1000000Tbps", "1000000Tbps"},
	} {
		if c.rate.String() != c.exact || c.rate.Rounded() != c.rounded {
			t.Errorf("%d kbps reads %s and %s, want %s and %s", c.rate, c.rate, c.rate.Rounded(), c.exact, c.rounded)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"5Gbps", "0.000001 Tbit/s", "1MB/s", "18446744073709551616kbps"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := ParseRate(text)
		if err != nil {
			return
		}
		if again, err := ParseRate(rate.String()); again != rate || err != nil || rate == 0 || rate > MaxRate {
			t.Fatalf("%q read as %d, which reads back as %d, %v", text, rate, again, err)
		}
	})
}

func TestALimitIsBrief(t *testing.T) {
	for rate, want := range map[Kbps]string{10_499_595: "10.5Gbps", 1_125_000: "1.125Gbps", 100 * Gbps: "100Gbps", 8_001: "8.001Mbps", 1: "1kbps"} {
		if got := rate.Brief(); got != want {
			t.Errorf("%d is %s, want %s", rate, got, want)
		}
	}
}
