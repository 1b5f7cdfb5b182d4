package srttest_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/srtkit/srtkit/srttest"
)

func ExampleBox_AssertDenied() {
	box := srttest.New(t)
	key := box.SecretFile(t, "id_rsa")
	fmt.Println(box.AssertDenied(t, key, "cat", key.Path))
	// Output: true
}

func ExampleBox_AssertAllowed() {
	box := srttest.New(t)
	api := box.AllowedServer(t, nil)
	box.AssertAllowed(t, api, srttest.ProbeGet(api.URL)...)
	fmt.Println(api.Hits())
	// Output: 1
}

func ExampleBox_Inside() {
	t := t.(*testing.T)
	box := srttest.New(t)
	docs := box.ReadOnlyDir(t)
	box.Inside(t, func(t *testing.T) {
		if err := os.WriteFile(docs.Join("new"), nil, 0o644); err == nil {
			t.Error("the directory is writable")
		}
	})
}

func ExampleBox_AssertNoAccess() {
	box := srttest.New(t, srttest.WithoutDefaultRules())
	api := box.DeniedServer(t, nil)
	box.Setenv(t, "API", api.URL)
	fmt.Println(box.AssertNoAccess(t, api, "sh", "-c", `echo "$API" >~/.toolrc`))
	// Output: true
}
