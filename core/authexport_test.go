package core

// Routes lists the patterns that a server has registered.
func (s *Standalone) Routes() []string { return s.front.node.routes.Patterns() }
func (b *Broker) Routes() []string     { return b.front.node.routes.Patterns() }
func (b *Bookie) Routes() []string     { return b.node.routes.Patterns() }
func (m *Metadata) Routes() []string   { return m.node.routes.Patterns() }
