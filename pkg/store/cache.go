package store

// Cache is a map in memory that forgets everything when the process's caches
// outgrow their budget. It serves one goroutine.
type Cache struct {
	table table
	share share
}

// Get returns a key's value, which is good until that key is next set.
func (c *Cache) Get(key []byte) (value []byte, found bool) {
	e := c.table.find(key)
	if e == nil {
		return nil, false
	}
	_, value = e.split()
	return value, true
}

// Set copies a key and its value.
func (c *Cache) Set(key, value []byte) {
	if c.share.hold(&cacheBudget, c.table.size()) {
		c.clear()
	}
	c.table.put(key, value, present)
}

// Forget removes a key.
func (c *Cache) Forget(key []byte) {
	if e := c.table.find(key); e != nil {
		e[0] = void
	}
}

func (c *Cache) clear() {
	c.table = table{}
	c.share.hold(&cacheBudget, 0)
}

// Cache returns the store's cache, for what its user derives from it. That is
// cleared when the store rests, abandons a batch or closes.
func (s *Store) Cache() *Cache { return &s.cache }
