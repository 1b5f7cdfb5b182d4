package guard

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// findGrant returns the outermost grant that holds a path, or "".
func (g *Guard) findGrant(path string) string {
	if g.Names == nil {
		return ""
	}
	grant := g.Names.FindGrant(path)
	if grant == "" && g.approvals[path] {
		return path
	}
	return grant
}

// resolveExisting resolves o for a call that modifies or removes an existing file. It returns nil if there is none.
func (c *call) resolveExisting(o operand) *resolvedPath {
	c.isWrite = true
	return c.requireExisting(c.resolveOperand(o))
}

func (c *call) requireExisting(p *resolvedPath) *resolvedPath {
	switch {
	case p == nil || p.exists():
		return p
	case p.grant != "": // the read-only mount would give EROFS first
		c.setResult(p.err)
	case p.visibility == visibility.Hidden && paths.Exists(p.path):
		c.addDenial(p, settings.DeniedWrite, c.getHiddenReason(p))
	}
	return nil
}

// resolveNew resolves o for a call that creates a file. It returns nil unless the path is missing and its parent exists.
func (c *call) resolveNew(o operand) *resolvedPath {
	c.isWrite = true
	return c.requireMissing(c.resolveOperand(o.asEntry()))
}

func (c *call) requireMissing(p *resolvedPath) *resolvedPath {
	switch {
	case p == nil || p.isCreatable():
		return p
	case p.exists():
	case p.grant != "":
		c.setResult(p.err)
	case p.visibility == visibility.Hidden && paths.IsDir(path.Dir(p.path)):
		c.addDenial(p, settings.DeniedWrite, c.getHiddenReason(p))
	}
	return nil
}

// authorizeChange reports whether the guard performs op on p. If not, the call continues in the kernel, or waits for Approve.
func (c *call) authorizeChange(p *resolvedPath, op protected.Op) bool {
	switch p.visibility {
	case visibility.Private:
		return false
	case visibility.Writable:
		c.reportAccess(violation.Wrote, p.path)
		return false
	}
	if op == protected.Write && p.procLink != "" && c.passedFiles[getFileNumber(p.stat)] {
		return false // the kernel reopens it
	}
	if c.Names != nil && c.isRolledBack(p) {
		return false
	}
	reason := c.findDenialReason(p, op)
	if reason == violation.NotGranted && c.requestApproval(p, op) {
		return false
	} else if reason != "" {
		denial := c.addDenial(p, settings.DeniedWrite, reason)
		denial.MakesDir = op == protected.MakeDir
		return false
	}
	p.isAuthorized, p.isWritten = true, p.isWritten || op != protected.Remove
	p.isMetadataOnly = op == protected.ChangeMetadata
	return c.listener.isPending(c.id)
}

// findDenialReason returns why op may not be done at p, or "".
func (c *call) findDenialReason(p *resolvedPath, op protected.Op) violation.Reason {
	switch {
	case p.visibility == visibility.Hidden:
		return c.getHiddenReason(p)
	case p.visibility == visibility.Replaced:
		return violation.DenyWrite
	case c.Names == nil:
		return violation.NotGranted
	case (p.isSibling || p.isHostBacked) && (op == protected.MakeDir || op == protected.MakeLink):
		return violation.NotGranted
	case p.hasDeniedLink:
		return violation.DenyWrite
	}
	if reason := c.checkProtected(p, op); reason != "" {
		return reason
	}
	if c.isForeignLock(p, op) {
		return violation.GitForeignLock
	}
	if c.targetsInode && op != protected.StoreValidated && p.hasType(unix.S_IFREG) && p.stat.Nlink > 1 && c.Names.HasProtectedHardLink(p.path) {
		return violation.ProtectedHardLink
	}
	if p.grant == "" {
		return violation.NotGranted
	}
	if c.isMaskedInside(p) {
		c.needsRetry = true // another process may have replaced the file between the two stat calls
		return violation.DenyRead
	}
	return ""
}

func (c *call) getHiddenReason(p *resolvedPath) violation.Reason {
	if _, isTmpfsMask := c.View.FindMask(p.path); isTmpfsMask {
		return violation.HiddenHome
	}
	return violation.DenyRead
}

// addDenial adds a denial of p to the attempt. Only the denials of the last attempt are reported.
func (c *call) addDenial(p *resolvedPath, kind settings.ViolationKind, reason violation.Reason) *violation.Denial {
	if kind == settings.DeniedWrite {
		c.deniedWrite = p
	}
	if c.Denied == nil {
		return new(violation.Denial)
	}
	c.denials = append(c.denials, c.newDenial(kind, p.path, reason))
	return &c.denials[len(c.denials)-1]
}

func (c *call) newDenial(kind settings.ViolationKind, target string, reason violation.Reason) violation.Denial {
	program, _ := c.readProcLink("exe")
	return violation.Denial{Violation: violation.New(kind, target, reason), Program: strings.TrimSuffix(program, " (deleted)")}
}

// mayAsk reports whether a write to target that no rule grants would go to Approve.
func (g *Guard) mayAsk(target string) bool {
	_, isAnswered := g.approvals[target]
	return g.Approve != nil && g.Names != nil && !isAnswered && !protected.IsProtectedInTree(target)
}

func (c *call) describeOperation(p *resolvedPath, op protected.Op) settings.Operation {
	switch {
	case !p.exists():
		return settings.OperationCreate
	case op == protected.ChangeMetadata:
		return settings.OperationChangeMetadata
	case c.isMove && p == c.resolvedPaths[0]:
		return settings.OperationMove
	case c.isRemoval:
		return settings.OperationRemove
	}
	return settings.OperationModify
}

// requestApproval defers the call until Approve returns. It returns false if p.path already has a decision, or is protected.
func (c *call) requestApproval(p *resolvedPath, op protected.Op) (waits bool) {
	if !c.mayAsk(p.path) {
		return false
	}
	g, target, operation := c.Guard, p.path, c.describeOperation(p, op)
	if saved := c.findSavedFile(p); saved != "" && c.Names.CheckWrite(saved, protected.Write) == "" {
		target, operation = saved, settings.OperationModify
	}
	if !c.mayAsk(target) {
		return false
	}
	c.isDeferred = true
	g.pendingApprovals[target] = append(g.pendingApprovals[target], c)
	if len(g.pendingApprovals[target]) > 1 {
		return true
	}
	commandID, question := c.getCommandID(), c.newDenial(settings.DeniedWrite, target, violation.NotGranted)
	question.MakesDir, question.Operation = op == protected.MakeDir, operation
	// The approval of an existing directory does not extend to its entries.
	withAllBelow := !p.hasType(unix.S_IFDIR)
	go func() {
		yes, decided := g.Approve(commandID, question)
		g.enqueue(func() {
			g.approvals[target] = yes
			if yes && withAllBelow {
				g.Names.Grant(target)
				if !question.MakesDir {
					g.addFileGrant(target)
				}
			}
			waiting := g.pendingApprovals[target]
			delete(g.pendingApprovals, target)
			for _, c := range waiting {
				if g.listener.isPending(c.id) { // a signal may have restarted it
					g.serveCall(c)
				}
			}
			if !decided { // the next command may ask again
				delete(g.approvals, target)
			}
		})
	}()
	return true
}

// performChange applies do, sets the call's result to its error, and reports whether it succeeded.
func (c *call) performChange(do func() error, changed ...*resolvedPath) bool {
	return c.completeChange(c.applyChange(do), changed...)
}

// completeChange sets the call's result to err, and tracks the changed paths if err is nil.
func (c *call) completeChange(err error, changed ...*resolvedPath) bool {
	if err == nil {
		for _, p := range changed {
			c.trackChange(p)
		}
	}
	return c.setResult(err)
}

func (c *call) trackChange(p *resolvedPath) {
	action := violation.Modified
	if !p.exists() {
		action = violation.Created
	} else if !p.isWritten {
		action = violation.Removed
	}
	c.reportAccess(action, p.path)
	c.trackLock(p)
	c.trackSibling(p)
	if p.matchesHidden && !p.exists() {
		c.hidden.addCreated(p.path, p.path)
	}
}
