package wire

import (
	"syscall"
	"time"
)

// A Message is a pointer to one of the structs in this file.
type Message interface {
	// codeFields encodes or decodes each field with c.
	codeFields(c *codec)
}

// kinds lists every message type. A frame starts with its index in this list.
var kinds = []kind{
	newKind[Launch](), newKind[UseTerminal](), newKind[Arm](), newKind[Armed](), newKind[ProbeResult](),
	newKind[Listen](), newKind[Ready](), newKind[OpenTerminal](), newKind[Terminal](), newKind[Dial](), newKind[Dialed](),
	newKind[Spawn](), newKind[Started](), newKind[Signal](), newKind[Stopped](), newKind[MakeSocket](), newKind[Exited](),
	newKind[Failed](), newKind[MakePair](), newKind[Paired](), newKind[Payload](),
}

// An ID ties a message to one command or request of a sandbox. A launcher has
// only one command, and ignores it.
type ID int

// GetID returns the ID of a message that embeds one.
func (id ID) GetID() ID { return id }

// An Identified message refers to one command or request.
type Identified interface {
	Message
	GetID() ID
}

// NoFD is the value of an optional descriptor field that is absent.
const NoFD = -1

// Launch tells the caller how a launcher was started.
type Launch struct {
	Program   int // from its launch ID
	Dir       string
	Args, Env []string
	Files     map[int]int // descriptors, by their numbers in the launcher
	Wrapped   []int       // the numbers of those that WrapFiles has wrapped
}

func (m *Launch) codeFields(c *codec) {
	codeInteger(c, &m.Program)
	codeString(c, &m.Dir)
	codeList(c, &m.Args, codeString)
	codeList(c, &m.Env, codeString)
	codeFiles(c, &m.Files)
	codeList(c, &m.Wrapped, codeInteger)
}

// UseTerminal has a launcher copy between its terminal and the command's pty.
type UseTerminal struct{ Master int }

func (m *UseTerminal) codeFields(c *codec) { codeDescriptor(c, &m.Master) }

// Arm has a launcher start to forward signals.
type Arm struct{}

func (*Arm) codeFields(*codec) {}

// Armed says that a launcher, or its group probe, now catches signals.
type Armed struct{}

func (*Armed) codeFields(*codec) {}

// ProbeResult is a group probe's answer to Signal: whether it got that signal too.
type ProbeResult struct{ Seen bool }

func (m *ProbeResult) codeFields(c *codec) { codeBool(c, &m.Seen) }

// An Address is a TCP address.
type Address struct {
	IP   string // 4 or 16 bytes
	Port int
}

func codeAddress(c *codec, a *Address) {
	codeString(c, &a.IP)
	codeInteger(c, &a.Port)
	c.require(len(a.IP) == 4 || len(a.IP) == 16)
}

// Listen asks an agent for a socket for each address that the caller will serve,
// and to put its commands under a seccomp filter.
type Listen struct {
	Addresses   []Address
	Filter      string  // as the kernel takes it; "" for none
	FilterFlags uintptr // not 0 if the filter is to have a listener
	Datagrams   bool    // Landlock is to keep commands from reaching sockets by path
}

func (m *Listen) codeFields(c *codec) {
	codeList(c, &m.Addresses, codeAddress)
	codeString(c, &m.Filter)
	codeInteger(c, &m.FilterFlags)
	codeBool(c, &m.Datagrams)
}

// Ready answers Listen. No command has run yet, so it alone can be trusted.
type Ready struct {
	Sockets  []int // one for each address, not yet bound; NoFD if it could not be made
	Root     int   // the sandbox's "/", opened with O_PATH; NoFD on macOS
	Listener int   // the filter's, or NoFD
	Agent    int   // the agent's pidfd if there is a listener, or NoFD
	PID      int   // the agent's, in the sandbox's /proc
}

func (m *Ready) codeFields(c *codec) {
	codeList(c, &m.Sockets, codeOptionalDescriptor)
	codeOptionalDescriptor(c, &m.Root)
	codeOptionalDescriptor(c, &m.Listener)
	codeOptionalDescriptor(c, &m.Agent)
	codeInteger(c, &m.PID)
}

// OpenTerminal asks an agent for a pty.
type OpenTerminal struct{ ID }

func (m *OpenTerminal) codeFields(c *codec) { codeInteger(c, &m.ID) }

// Terminal answers OpenTerminal with the two descriptors of a pty.
type Terminal struct {
	ID
	Master, Slave int
}

func (m *Terminal) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeDescriptor(c, &m.Master)
	codeDescriptor(c, &m.Slave)
}

// Dial asks an agent to connect to an address inside the sandbox.
type Dial struct {
	ID
	To Address
}

func (m *Dial) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeAddress(c, &m.To)
}

// MakeSocket asks an agent for a socket in the sandbox's network namespace.
type MakeSocket struct {
	ID
	Domain, Type, Protocol int // the arguments of socket(2)
}

func (m *MakeSocket) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeInteger(c, &m.Domain)
	codeInteger(c, &m.Type)
	codeInteger(c, &m.Protocol)
}

// Dialed answers Dial with a connected socket, and MakeSocket with one that is not yet bound.
type Dialed struct {
	ID
	Socket int
}

func (m *Dialed) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeDescriptor(c, &m.Socket)
}

// MakePair asks an agent for two connected packet sockets.
type MakePair struct{ ID }

func (m *MakePair) codeFields(c *codec) { codeInteger(c, &m.ID) }

// Paired answers MakePair.
type Paired struct {
	ID
	Sockets [2]int
}

func (m *Paired) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeDescriptor(c, &m.Sockets[0])
	codeDescriptor(c, &m.Sockets[1])
}

// A Payload carries a message between the caller and the guard's process, which have an encoding of their own.
type Payload struct {
	Data  string
	Files []int
}

func (m *Payload) codeFields(c *codec) {
	codeString(c, &m.Data)
	codeList(c, &m.Files, codeOptionalDescriptor)
}

// Spawn asks an agent to start a command.
type Spawn struct {
	ID
	Path, Dir string
	Args, Env []string
	Files     map[int]int // descriptors, by their numbers in the command
	Wrapped   []int       // the numbers of those that WrapFiles has wrapped

	NewSession  bool
	Controlling bool   // the first standard descriptor that is a terminal becomes the controlling one
	CommandID   uint64 // the RLIMIT_LOCKS value that its processes inherit, or 0
}

func (m *Spawn) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeString(c, &m.Path)
	codeString(c, &m.Dir)
	codeList(c, &m.Args, codeString)
	codeList(c, &m.Env, codeString)
	codeFiles(c, &m.Files)
	codeList(c, &m.Wrapped, codeInteger)
	codeBool(c, &m.NewSession)
	codeBool(c, &m.Controlling)
	codeInteger(c, &m.CommandID)
}

// Started answers Spawn.
type Started struct{ ID }

func (m *Started) codeFields(c *codec) { codeInteger(c, &m.ID) }

// Signal is to be sent to a command.
type Signal struct {
	ID
	Signal    syscall.Signal
	Group     bool   // to its whole process group
	CommandID uint64 // if not 0, every process with this command ID is killed too
}

func (m *Signal) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeInteger(c, &m.Signal)
	codeBool(c, &m.Group)
	codeInteger(c, &m.CommandID)
}

// Stopped says that a signal has stopped a command.
type Stopped struct{ ID }

func (m *Stopped) codeFields(c *codec) { codeInteger(c, &m.ID) }

// Exited says that a command has ended.
type Exited struct {
	ID
	Status     uint32        // a syscall.WaitStatus
	CPU        time.Duration // with that of the children that it waited for
	PeakMemory int64         // in bytes, of the largest of them
	Last       bool          // no process of any command is left
}

func (m *Exited) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeInteger(c, &m.Status)
	codeInteger(c, &m.CPU)
	codeInteger(c, &m.PeakMemory)
	codeBool(c, &m.Last)
}

// Failed says why a request was not met, or why a command has no status.
type Failed struct {
	ID
	Reason string
	Errno  syscall.Errno // 0 if no system call failed
}

func (m *Failed) codeFields(c *codec) {
	codeInteger(c, &m.ID)
	codeString(c, &m.Reason)
	codeInteger(c, &m.Errno)
}
