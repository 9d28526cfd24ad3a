// Outside is a program in a module of its own. It gives a policy a new rate, and prints the result.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"qpacer/client"
)

func main() {
	ctx := context.Background()
	api := client.New([]string{os.Getenv("QPACER_SERVER")}, os.Getenv("QPACER_TOKEN"), nil)
	p, err := api.Policy(ctx, os.Args[1], 0)
	if err != nil {
		log.Fatal(err)
	}
	p.Rate = os.Args[2]
	p, err = api.PutPolicy(ctx, p, client.Options{Wait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Rate, *p.RateKbps, p.Status.State)
}
