//! What an agent may read, write and see.
