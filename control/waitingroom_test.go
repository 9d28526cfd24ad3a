package control

import (
	"fmt"
	"testing"
)

func TestTenantsLeaveTheOperatorsTheirWaiters(t *testing.T) {
	var room waitingRoom
	fill := func(tenant string) (n int) {
		for room.enter(tenant) == nil {
			n++
		}
		return n
	}
	tenants := 0
	for i := range 100 {
		n := fill(fmt.Sprint("t", i))
		tenants += n
		if n > MaxWaitersPerTenant {
			t.Fatalf("one tenant has %d", n)
		}
	}
	room.leave("t0")
	operators := fill("")
	again := fill("t0")
	if tenants != maxTenantWaiters || operators != MaxWaiters || again != 1 {
		t.Errorf("the tenants got %d places, the operators %d, and one that left %d", tenants, operators, again)
	}
}
