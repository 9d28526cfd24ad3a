package fleet

import (
	"fmt"
	"testing"

	"qpacer/internal/rules"
	"qpacer/policy"
)

// BenchmarkManyBudgets stores fleet budgets and gives them their first grants. The time for each must not grow with their number.
func BenchmarkManyBudgets(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			before := twoHosts(b)
			budgets := make([]*rules.Policy, n)
			for i := range budgets {
				var err error
				budgets[i], err = rules.Compile(policy.Spec{Name: fmt.Sprint("p", i), QPSelector: fmt.Sprint("tenant=t", i), Rate: "1Gbps", Scope: policy.ScopeFleet}, 1)
				if err != nil {
					b.Fatal(err)
				}
			}
			for b.Loop() {
				before.WithPolicies(budgets, nil).RebalanceFor(before, budgets, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/budget")
		})
	}
}
