package guardproc

import "github.com/srtkit/srtkit/internal/guard"

// FinishJournal returns once the journal of a command that has exited is complete.
func (g *Guard) FinishJournal(id guard.CommandID) error {
	_, err := g.client.sendRequest(message{Op: opFinishJournal, Subject: g.id, CommandID: id}, nil)
	return err
}

func (s *server) finishJournal(m message) {
	if g := s.guards.get(m.Subject); g != nil {
		g.FinishJournal(m.CommandID)
	}
}
