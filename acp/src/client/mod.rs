//! Our side when we drive an agent.
