//! Our side when an editor drives us.
