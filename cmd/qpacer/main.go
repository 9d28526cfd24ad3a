// Command qpacer is the server, the simulator, the agent and the client.
package main

import (
	"os"

	"qpacer/cmd/cli"
)

func main() { os.Exit(cli.Main()) }
