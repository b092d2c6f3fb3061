//! Spawn a process and own every descendant until all are gone.
