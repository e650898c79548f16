//! Starts, confines and ends process trees.
