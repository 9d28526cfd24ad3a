package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

// Cap a tenant, and learn whether the cap holds. The examples run against "qpacer demo".
func Example() {
	ctx := context.Background()
	api := client.New([]string{os.Getenv("QPACER_SERVER")}, os.Getenv("QPACER_TOKEN"), nil)

	p, err := api.PutPolicy(ctx, wire.Policy{
		Spec: policy.Spec{Name: "batch", QPSelector: "tenant=batch", Rate: "20Gbps"},
		TTL:  "2h",
	}, client.Options{Wait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Status.State, "on", p.Status.QPs.Enforced, "QPs")
	// Output: enforced on 16 QPs
}

// Change a policy, unless someone else has changed it since it was read.
func ExampleClient_PutPolicy() {
	ctx := context.Background()
	api := fromEnvironment()

	p, err := api.Policy(ctx, "infer-cap", 0)
	if err != nil {
		log.Fatal(err)
	}
	p.Rate = "1500Mbps"
	p, err = api.PutPolicy(ctx, p, client.Options{IfRevision: p.Revision})
	if client.Is(err, wire.PreconditionFailed) {
		log.Fatal("it has changed meanwhile: read it again")
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Rate)
	// Output: 1.5Gbps
}

// A policy that some of its QPs could not carry is refused, and the problem's plan says why.
func ExampleClient_PutPolicy_refused() {
	spec := policy.Spec{Name: "legacy", QPSelector: "tenant=legacy", Rate: "1Gbps"}
	_, err := fromEnvironment().PutPolicy(context.Background(), wire.Policy{Spec: spec}, client.Options{})

	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.Unenforceable {
		for _, group := range problem.Plan.Groups {
			if group.Policy == spec.Name && group.QPs > 0 {
				fmt.Println(group.QPs, "QPs on", group.Model+":", group.Reason)
			}
		}
	}
	// Output: 4 QPs on bnxt-p5: no_rate_limit_support
}

// Go through a list of any length, a page at a time.
func ExampleAll() {
	ctx := context.Background()
	api := fromEnvironment()

	devices := func(page client.Page) (wire.List[wire.Device], error) { return api.Devices(ctx, "rack=r1", page) }
	for device, err := range client.All(devices) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(device.Host, device.Name, device.Model)
	}
	// Output:
	// gpu-1 bnxt_re0 bnxt-p7
	// gpu-2 bnxt_re0 bnxt-p7
}
