package guardproc

// Files are a command's descriptors.
type Files struct {
	ByNumber map[int]int
	Wrapped  []int // the numbers of those that wire.WrapFiles has wrapped
	Private  []int // the numbers of pipes that were made for this command alone
}
