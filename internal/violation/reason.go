package violation

import (
	"slices"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Reason identifies the kind of rule that denied an operation. The empty Reason means that none did.
type Reason = settings.ViolationCode

// The reasons. Their values are public, and listed in docs/watching.md.
const (
	NotGranted         Reason = "not_granted"
	MissingGrant       Reason = "missing_grant"
	DenyWrite          Reason = "deny_write"
	DenyRead           Reason = "deny_read"
	HiddenHome         Reason = "hidden_home"
	CredentialStore    Reason = "credential_store"
	OtherSandbox       Reason = "other_sandbox"
	Journal            Reason = "journal"
	ReadOnlyMount      Reason = "read_only_mount"
	ProtectedName      Reason = "protected_name"
	ProtectedHardLink  Reason = "protected_hard_link"
	DivertingSymlink   Reason = "diverting_symlink"
	GitPathTooLong     Reason = "git_path_too_long"
	GitNewRepository   Reason = "git_new_repository"
	GitWorkTreeSymlink Reason = "git_worktree_symlink"
	GitUnknownName     Reason = "git_unknown_name"
	GitInvalidContent  Reason = "git_invalid_content"
	GitForeignLock     Reason = "git_foreign_lock"
	GitHiddenFile      Reason = "git_hidden_file"
	GitNotRestored     Reason = "git_not_restored"
	UnreadableProgram  Reason = "unreadable_program"
	NestedMounts       Reason = "nested_mounts"
	GuardFailure       Reason = "guard_failure"
	UnixSocket         Reason = "unix_socket"
	DirectConnection   Reason = "direct_connection"
	HostNotListed      Reason = "host_not_listed"
	NetworkRule        Reason = "network_rule"
	Seatbelt           Reason = "seatbelt"
)

// Descriptions holds the text of Violation.Reason for each Reason.
var Descriptions = map[Reason]string{
	NotGranted:         "not under allowWrite",
	MissingGrant:       "allowWrite names a path that does not exist; create it first",
	DenyWrite:          "protected by denyWrite",
	DenyRead:           "under denyRead",
	HiddenHome:         "in the part of the home directory that is hidden unless allowRead or allowWrite names it",
	CredentialStore:    "in a credential store, which is hidden by default",
	OtherSandbox:       "among the files of other sandboxes",
	Journal:            "among srtrun's journals, which no sandbox can read or change",
	ReadOnlyMount:      "protected by denyWrite, or one of the files that are always protected",
	ProtectedName:      "always protected, since the host runs or trusts it",
	ProtectedHardLink:  "always protected, since it is a hard link to a protected file",
	DivertingSymlink:   "a link here would divert a protected or granted path",
	GitPathTooLong:     "always protected, since it may belong to a repository whose path is too long to inspect",
	GitNewRepository:   "always protected, since it would make a repository whose hooks or settings git could run",
	GitWorkTreeSymlink: "always protected, since a link here would divert a worktree or a submodule",
	GitUnknownName:     "always protected, since it is not among the files that a command may write in a git directory",
	GitInvalidContent:  "always protected, since git on the host acts on it",
	GitForeignLock:     "always protected, since a git outside the sandbox may be using this lock",
	GitHiddenFile:      "git tracks this file and denyRead hides it, so git would record its removal",
	GitNotRestored:     "changed by another process meanwhile, or no longer writable, so the rollback of a git command left it as it is",
	UnreadableProgram:  "a program that may be run but not read, whose calls Linux lets no other process inspect, so it can write only in TMPDIR",
	NestedMounts:       "written from a mount namespace of the command's own, in which the guard cannot tell what is read-only",
	GuardFailure:       "the guard could not validate, journal or store the change",
	UnixSocket:         "a Unix socket that allowUnixSockets does not name",
	DirectConnection:   "a direct connection cannot leave the sandbox, and nothing inside listens there",
	HostNotListed:      "host is not on the allow list",
	NetworkRule:        "denied by a rule under network",
	Seatbelt:           "denied",
}

// New returns the violation of kind on target, with the description of reason.
func New(kind settings.ViolationKind, target string, reason Reason) settings.Violation {
	return settings.Violation{Kind: kind, Target: target, Code: reason, Reason: Descriptions[reason]}
}

// IsAlwaysProtected reports whether reason applies whatever the settings grant.
func IsAlwaysProtected(reason Reason) bool {
	return slices.Contains([]Reason{
		ProtectedName, ProtectedHardLink, GitPathTooLong, GitNewRepository, GitWorkTreeSymlink, GitUnknownName, GitInvalidContent, GitForeignLock,
	}, reason)
}
