package pacer

func (s *Server) SetMaxPeers(most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxPeers = most
}

func (s *Server) Peers() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peerCount
}
