package rundir

func relaxTimers() (restore func()) { return func() {} }
