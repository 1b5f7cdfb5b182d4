package main

import (
	"fmt"

	wrapped "hermetic"
)

func main() { fmt.Println(wrapped.Greet()) }
