package unclosed

import (
	"context"

	"github.com/srtkit/srtkit/srtexec"
)

func bad(ctx context.Context) error {
	box, err := srtexec.New(srtexec.Config{}) // want "the Sandbox is never closed.*defer box.Close"
	if err != nil || box == nil {
		return err
	}
	var instance, _ = box.Open(ctx, ".") // want "the Instance is never closed"
	_, err = box.Open(ctx, ".")          // want "discarded"
	unused, _ := box.Open(ctx, ".")      // want "never closed"
	_ = unused
	return instance.Command("make").Run()
}

var global *srtexec.Sandbox

type holder struct{ box *srtexec.Sandbox }

func good(h *holder, cleanup func(func() error), use func(*srtexec.Sandbox)) (result *srtexec.Sandbox) {
	deferred, _ := srtexec.New(srtexec.Config{})
	defer deferred.Close()
	later, _ := srtexec.New(srtexec.Config{})
	cleanup(later.Close)
	passed, _ := srtexec.New(srtexec.Config{})
	use(passed)
	stored, _ := srtexec.New(srtexec.Config{})
	h.box = stored
	h.box, _ = srtexec.New(srtexec.Config{})
	global, _ = srtexec.New(srtexec.Config{})
	result, _ = srtexec.New(srtexec.Config{})
	return
}

func returned() (*srtexec.Sandbox, error) { return srtexec.New(srtexec.Config{}) }
