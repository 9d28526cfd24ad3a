package pacer

func (s *Server) SetMaxClients(most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxClients = most
}

func (s *Server) Clients() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clientCount
}
