//! Files that go to and from a supervisor, inside the node's roots.
