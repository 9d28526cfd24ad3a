package intent

import (
	"testing"
	"time"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/store/record"
)

func TestATenantsAllowanceIsItsOwnAndComesBack(t *testing.T) {
	p, err := rules.Compile(policy.Spec{Name: "vision:a", MatchAll: true, Rate: "1Gbps"}, 1)
	if err != nil {
		t.Fatal(err)
	}
	var overHalf []*rules.Policy
	for range tenantBytesPerHour * 2 / 3 / len(record.EncodePolicy(p.Spec)) {
		overHalf = append(overHalf, p)
	}

	allowed := newAllowances()
	began := time.Now()
	for _, write := range []struct {
		why, tenant string
		changed     []*rules.Policy
		after       time.Duration
		isRefused   bool
	}{
		{"the first write", "vision", overHalf, 0, false},
		{"a second at once", "vision", overHalf, 0, true},
		{"a delete", "vision", nil, 0, false},
		{"another tenant's write", "speech", overHalf, 0, false},
		{"the second later, as its refusal cost nothing", "vision", overHalf, 30 * time.Minute, false},
	} {
		err := allowed.spend(write.tenant, write.changed, began.Add(write.after))
		if (err != nil) != write.isRefused {
			t.Errorf("%s got %v", write.why, err)
		}
	}
}
