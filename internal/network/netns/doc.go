// Package netns configures a sandbox's network namespace from outside, and
// completes TCP connections in it on behalf of remote hosts.
//
// It works through sockets that were created in the namespace. The caller owns
// the sandbox's user namespace, so it has CAP_NET_ADMIN over them without
// entering it, and no process in the sandbox needs that capability.
package netns
