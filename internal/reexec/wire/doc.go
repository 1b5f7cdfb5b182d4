// Package wire carries messages, with descriptors, between the caller, its
// launchers and the agents inside its sandboxes. They come in this order, and
// those in brackets only when needed:
//
//	launcher              caller                 agent
//	                        | ----- Listen -----> |   once for a sandbox
//	                        | <----- Ready ------ |
//
//	   | ---- Launch -----> |                     |   once for a command
//	   |                    | -[OpenTerminal]---> |
//	   | <--[UseTerminal]-- | <--[Terminal]------ |
//	   |                    | ----- Spawn ------> |
//	   | <---- Started ---- | <---- Started ----- |
//	   | <-----[Arm]------- |                     |
//	   | -----[Armed]-----> |                     |
//	   | ----[Signal]-----> | ----[Signal]------> |   while it runs
//	   | <---[Stopped]----- | <---[Stopped]------ |
//	   | <---- Exited ----- | <---- Exited ------ |
//
//	                        | -----[Dial]-------> |   at any time after Ready
//	                        | --[MakeSocket]----> |
//	                        | <----[Dialed]------ |
//	                        | ---[MakePair]-----> |
//	                        | <----[Paired]------ |
//
// Failed can replace any reply, and a launcher's Exited.
//
// To add a message, declare its struct and its codeFields method in message.go, and list it in kinds. Both
// ends are the same executable, so there are no versions.
//
// Like every package in reexec, wire imports neither fmt, strings nor reflect: see CONTRIBUTING.md.
package wire
